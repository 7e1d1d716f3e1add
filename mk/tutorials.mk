# PETSc's tutorials, built unmodified from its source release

TUTORIALS := $(addprefix $(BUILD)/tutorials/,$(shell sed -n 's/^\([a-z][^ ]*\).*/\1/p' tests/tutorials.txt))

.PHONY: tutorials time-tutorials
programs: $(if $(NEWEST),$(TUTORIALS))

$(TUTORIALS): $(BUILD)/tutorials/%: $(BUILD)/c.settings | $(RELEASE)/configure
	$(call quiet,CC) $(CC) $(CC_FLAGS) -O1 -g0 -w $(INCLUDES) $(RELEASE)/src/$*.c -o $@ $(PETSC_LINK) $(LDFLAGS)

tutorials: $(LIBRARY) $(TUTORIALS) $(BUILD)/tests/test_vec
	$(RUN_TESTS) --thorough --search '^tutorial .*$(search)'

time-tutorials: $(LIBRARY) $(TUTORIALS)
	$(PYTHON3) tests/time_tutorials.py --build $(BUILD) --library $(LIBRARY) --mpiexec '$(MPIEXEC)' $(TIME_OPTIONS)

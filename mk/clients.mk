# Programs that use PETSc in other ways, and the tests that need more than PETSc

CLIENT_PACKAGES  ?= $(PETSC_PACKAGES) petsc4py slepc4py gfortran
DOLFINX_PACKAGES ?= 'fenics-dolfinx 0.11.*' 'petsc * real_*' openmpi

RESTARTS := $(BUILD)/clients/restart $(BUILD)/clients/restart-linked
FORTRAN  := $(BUILD)/clients/ksp/ksp/tutorials/ex2f $(BUILD)/clients/snes/tutorials/ex5f

RUN_TESTS += --cc '$(CC)' --make-variables 'PETSC_DIR=$(PETSC) SIMD=$(subst $() ,\ ,$(SIMD))' --kernels $(KERNELS)

.PHONY: examples test-clients test-dolfinx run-clients run-dolfinx
programs: $(RESTARTS)
examples: $(LIBRARY) $(EXAMPLES)

$(RESTARTS): tests/clients/restart.c $(LIBRARY)
	$(call quiet,CC) $(COMPILE) $(COMPAT) $< -o $@ $(if $(filter %-linked,$@),-DLINKED $(PLUGIN)) $(PETSC_LINK) $(LDFLAGS)

$(FORTRAN): $(BUILD)/clients/%: $(BUILD)/c.settings | $(RELEASE)/configure
	$(call quiet,FC) PATH="$(PETSC)/bin:$$PATH" $(FC) $(FC_FLAGS) -O0 -w -J$(@D) $(PETSC_FC_INCLUDES) $(RELEASE)/src/$*.F90 -o $@ $(PETSC_LINK)

# These two take the PETSc that was found, and a Python that has its clients.
run-clients: $(FORTRAN)
run-clients run-dolfinx: run-%: $(LIBRARY) $(BUILD)/tests/test_vec
	$(RUN_TESTS) --python $(CLIENT_PYTHON) --search '^$*-.*$(search)'
CLIENT_PYTHON ?= $(PYTHON3)

# These two get all of that from conda-forge, and build the plugin again for it.
test-clients: PACKAGES = $(CLIENT_PACKAGES)
test-dolfinx: PACKAGES = $(DOLFINX_PACKAGES)
test-clients test-dolfinx: test-%: $(LIBRARY) $(DEPS)/%/bin/python
	$(MAKE) run-$* PETSC_DIR=$(DEPS)/$* PETSC_ARCH= CLIENT_PYTHON=$(DEPS)/$*/bin/python BUILD=$(BUILD)/$*-env LIBDIR=$(BUILD)/$*-env/lib $(if $(SCALARS),,KERNELS=$(KERNELS))

$(DEPS)/clients/bin/python $(DEPS)/dolfinx/bin/python: $(DEPS)/%/bin/python:
	$(call conda_install,$(DEPS)/$*,$(PACKAGES))

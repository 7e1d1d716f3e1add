# Installing, and the source archive

PREFIX ?= /usr/local

TREE     = $(DESTDIR)$(PREFIX)
ARCHIVE := $(BUILD)/petsc-mxp-$(VERSION).tar.gz
SHIPPED := $(wildcard *.md *.conf *.toml .clang-*) LICENSE makefile .ci benchmarks docs examples harness include mk scripts src tests

TYPES_cpu  := mxp mxpaij
TYPES_cuda := mxpcuda mxpaijcusparse
TYPES_hip  := mxphip mxpaijhipsparse

# The options that load the library $(1) with the types of the backend $(2)
options = printf '%s\n' '-dll_append "$(1)"' '-vec_type $(word 1,$(TYPES_$(2)))' '-mat_type $(word 2,$(TYPES_$(2)))'

# The library works with one PETSc only, so this names it by its paths.
define PKG_CONFIG_FILE
prefix=$(subst $() ,\ ,$(PREFIX))
includedir=$${prefix}/include
libdir=$${prefix}/lib

Name: $(NAME)
Description: Mixed-precision vectors, matrices and solvers for PETSc
Version: $(VERSION)
Cflags: -I$${includedir} $(PETSC_CC_INCLUDES)
Libs: -L$${libdir} -Wl,-rpath,$${libdir} -l$(NAME) $(PETSC_LINK)
endef

.PHONY: install uninstall dist

# This copy of the harness finds the library beside it, and not in the build.
$(BUILD)/install/mxpcheck: $(HARNESS)
	$(call quiet,LD) $(CC) $(HARNESS_OBJECTS) -o $@ -L$(LIBDIR) -Wl,-rpath,'$$ORIGIN/../lib' -l$(NAME) $(PETSC_LINK) $(CUDA_LINK) $(LDFLAGS)

install: $(LIBRARY) $(BUILD)/install/mxpcheck
	$(if $(filter /%,$(firstword $(PREFIX))),,$(error PREFIX is "$(PREFIX)", and must be an absolute path))
	$(file > $(BUILD)/install/$(NAME).pc,$(PKG_CONFIG_FILE))
	$(foreach backend,cpu $(GPUS),$(call options,$(PREFIX)/lib/$(notdir $(LIBRARY)),$(backend)) > $(BUILD)/install/$(backend).opts;)
	install -D -m 755 -t '$(TREE)/lib' $(LIBRARY)
	install -D -m 755 -t '$(TREE)/bin' $(BUILD)/install/mxpcheck
	install -D -m 644 -t '$(TREE)/include' $(wildcard include/*.h)
	install -D -m 644 -t '$(TREE)/lib/pkgconfig' $(BUILD)/install/$(NAME).pc
	install -D -m 644 -t '$(TREE)/share/$(NAME)' LICENSE $(patsubst %,$(BUILD)/install/%.opts,cpu $(GPUS))

uninstall:
	rm -f '$(TREE)'/lib/$(notdir $(LIBRARY)) '$(TREE)'/bin/mxpcheck '$(TREE)'/lib/pkgconfig/$(NAME).pc $(addprefix '$(TREE)'/,$(wildcard include/*.h))
	rm -rf '$(TREE)/share/$(NAME)'

dist: | $(BUILD)
	tar -czf $(ARCHIVE) --sort=name --owner=0 --group=0 --exclude=__pycache__ --transform 's,^,petsc-mxp-$(VERSION)/,' $(SHIPPED)

# The core tests on other PETScs, and with sanitizers: make test-builds, or for one of them make test-with-NAME

# From Debian 12's packages, which must be installed: libpetsc{,64}-{real,complex}3.18-dev and libpetsc-real3.18-dbg
DEBIAN_BUILDS := debian debian-debug debian-64 debian-complex debian-64-complex sanitized
# From conda-forge
CONDA_BUILDS  := $(wordlist 2,$(words $(PETSC_VERSIONS)),$(PETSC_VERSIONS)) mpich mpich-complex
# From the source release, with debugging
SOURCE_BUILDS := debug 64 complex

BUILDS ?= $(DEBIAN_BUILDS) $(CONDA_BUILDS) $(SOURCE_BUILDS)

is_complex = $(findstring complex,$(1))
is_64      = $(filter 64 sanitized,$(subst -, ,$(1)))
scalar_of  = $(if $(call is_complex,$(1)),complex,real)

WITH_debian = PETSC_DIR=/usr/lib/petscdir/petsc$(if $(call is_64,$*),64-)3.18/$(shell cc -dumpmachine)-$(call scalar_of,$*)$(findstring -debug,$*) PETSC_ARCH=
WITH_conda  = PETSC_DIR=$(DEPS)/conda-$* PETSC_ARCH=
WITH_source = PETSC_DIR=$(RELEASE) PETSC_ARCH=arch-$*

PACKAGES_mpich         := $(filter-out openmpi,$(PETSC_PACKAGES)) mpich
PACKAGES_mpich-complex := 'petsc 3.24.* complex_*' mpich

.PHONY: test-builds
test-builds:
	$(foreach name,$(BUILDS),$(MAKE) test-with-$(name) &&) true

$(DEBIAN_BUILDS:%=test-with-%): WITH = $(WITH_debian)
$(CONDA_BUILDS:%=test-with-%): WITH = $(WITH_conda)
$(SOURCE_BUILDS:%=test-with-%): WITH = $(WITH_source)
$(CONDA_BUILDS:%=test-with-%): test-with-%: $(DEPS)/conda-%/conda-meta
$(SOURCE_BUILDS:%=test-with-%): test-with-%: $(RELEASE)/arch-%/lib/libpetsc.so

# Those with the scalars of this build take its kernels.
OWN_KERNELS = $(or $(filter sanitized,$*),$(filter-out $(PETSC_SCALAR),$(call scalar_of,$*)))

$(addprefix test-with-,$(DEBIAN_BUILDS) $(CONDA_BUILDS) $(SOURCE_BUILDS)): test-with-%: $(LIBRARY)
	$(MAKE) test-core $(WITH) WERROR= BUILD=$(BUILD)/with-$* LIBDIR=$(BUILD)/with-$*/lib KERNELS=$(if $(OWN_KERNELS),$(BUILD)/with-$*/kernels,$(KERNELS)) \
	  $(if $(filter sanitized,$*),SANITIZE=1 BACKENDS=none)

$(DEPS)/conda-%/conda-meta:
	$(call conda_install,$(@D),$(or $(PACKAGES_$*),'petsc $*.* real_*' openmpi))

$(SOURCE_BUILDS:%=$(RELEASE)/arch-%/lib/libpetsc.so): $(RELEASE)/arch-%/lib/libpetsc.so: | $(RELEASE)/configure
	$(call build_petsc,arch-$*,--with-cudac=0 --with-cxx=0 --with-debugging=1 --with-scalar-type=$(call scalar_of,$*) --with-64-bit-indices=$(if $(call is_64,$*),1,0))

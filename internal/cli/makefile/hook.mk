# make reads this before any Makefile, through MAKEFILES, and so does each make that it starts.
ifndef moyai.dir
moyai.hook := $(lastword $(MAKEFILE_LIST))
moyai.dir := $(dir $(moyai.hook))
MAKEFILE_LIST := $(filter-out $(moyai.hook),$(MAKEFILE_LIST))
unexport moyai.hook moyai.dir moyai.shell moyai.log moyai.newline moyai.bourne moyai.flags moyai.late moyai.phony moyai.defined

# No pattern rule may remake it.
$(moyai.hook): ;

moyai.shell = $(foreach SHELL,/bin/sh,$(foreach .SHELLFLAGS,-c,$(shell $1)))
moyai.log := $(call moyai.shell,mktemp $(moyai.dir)make.XXXXXXXX)
moyai.bourne = $(filter sh ash bash dash ksh mksh zsh,$(notdir $(SHELL)))
moyai.defined = $(foreach moyai.name,$(.VARIABLES),$(if $(filter-out default environment automatic,$(origin $(moyai.name))),$(moyai.name)))
define moyai.newline


endef

# From release 4.4 on, make does not tell the prerequisites of .PHONY, so they are read from the text.
moyai.phony = $(call moyai.shell,awk -f $(moyai.dir)phony.awk $(wildcard $(filter-out %.d,$(MAKEFILE_LIST))) </dev/null)

# SHELL stays as it is, since recipes name it. It is given a script to run, with the real command as its arguments.
# A list of prerequisites may be too long for a variable, so each recipe's goes into the log just before it starts.
define moyai.late
ifndef moyai.flags
$(if $(moyai.bourne),,$(warning submit: recipes run on this machine unless SHELL is sh, bash or the like, and it is $(SHELL)))
moyai.flags = $(value .SHELLFLAGS)
override .SHELLFLAGS = $$(if $$(moyai.bourne),$(moyai.dir)line.sh $$(SHELL) )$$(moyai.flags)
override export MOYAI_MAKE_RULE = $$(if $$@,$$(file >>$(moyai.log),$$@$$(moyai.newline)$$^ $$(.EXTRA_PREREQS)$$(moyai.newline)$$|$$(moyai.newline)($$%))$(moyai.log) $$@)
$(file >$(moyai.log).facts,$(MAKE)$(moyai.newline)$(MAKEFILE_LIST)$(moyai.newline)$(moyai.defined))
ifeq ($(filter notintermediate,$(.FEATURES)),)
.SECONDEXPANSION:
.PHONY: $$$$(file >$(moyai.log).phony,$$$$^)
else
$$(eval $$$$(file >$(moyai.log).phony,$$(moyai.phony)))
endif
endif
endef

# make expands this once it has read all its Makefiles.
override GNUMAKEFLAGS = $(eval $(moyai.late))
endif

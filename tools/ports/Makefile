# Builds the bundle and the tests for one system, and runs them. tools/dev/ports.sh calls it from the top folder,
# with OUT, CC, AR and any of these:
OPTIMIZATION ?= -O2
TEST_FLAGS ?=  # for compiling and linking the tests, which get more than the bundle does
RUN ?=         # what starts a program
LEFT_OUT ?=    # patterns of tests
MOST_SKIPPED_PERCENT := 5 # of the cases, for want of a package or of a feature of the system

BUNDLE := build/bundle
library := $(patsubst $(BUNDLE)/%.c,$(OUT)/%.o,$(wildcard $(BUNDLE)/*.c))
sources := $(filter-out $(LEFT_OUT),$(shell grep -rL --include='*.c' '^int main' tests)) tests/helpers/main.c
programs := $(shell grep -l '^void add_tests' $(filter-out tests/helpers/%,$(sources)))
objects := $(sources:%.c=$(OUT)/%.o)
name_of = $(subst /,_,$(1:tests/%.c=%))
names := $(foreach program,$(programs),$(call name_of,$(program)))
ONLY ?= $(names)

.DELETE_ON_ERROR:
.PHONY: link test always

link: $(OUT)/example.exe $(OUT)/tests.exe

test: link $(ONLY:%=$(OUT)/%.log)
	@test "$$($(RUN) $(OUT)/example.exe | tr -d '\r')" = 'float32[4] [1, 1, 0.13533528, 1]'
	@awk '$$1 == "count" { passed += $$2; skipped += $$3; failed += $$4; next } { print } \
	    END { printf "%d passed, %d skipped, %d failed\n", passed, skipped, failed; \
	          exit failed || !passed || "$(ONLY)" == "$(names)" && 100 * skipped > $(MOST_SKIPPED_PERCENT) * passed }' $(filter %.log,$^)

$(OUT)/%.o: $(BUNDLE)/%.c
	@mkdir -p $(@D)
	$(CC) $(OPTIMIZATION) -I$(BUNDLE) -c $< -o $@

$(OUT)/example.c: README.md
	@mkdir -p $(@D)
	awk '/^```c$$/ { inside = 1; next } inside && /^```/ { exit } inside' $< >$@

$(OUT)/example.exe: $(OUT)/example.c $(library)
	$(CC) -I$(BUNDLE) $^ -lm $(LDFLAGS) -o $@

$(OUT)/tests/%.o: tests/%.c
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) $(defines) -Werror=implicit-function-declaration -include packaging/bundle/preamble.h -MMD -MP \
	    -I$(BUNDLE) -I. -I$(BUNDLE)-meson -Itests/helpers/stand_in -DSOURCE_ROOT='"."' \
	    -DCAN_FORK_AMONG_THREADS=1 -c $< -o $@

$(programs:%.c=$(OUT)/%.o): defines = -Dadd_tests=add_$(call name_of,$<)
$(OUT)/tests/helpers/stand_in/check.o: defines = '-DFOR_EACH_PROGRAM(apply)=$(foreach name,$(names),apply($(name)))'
$(OUT)/tests/helpers/stand_in/check.o: always

$(OUT)/tests.exe: $(objects) $(library)
	$(CC) $^ $(TEST_FLAGS) -lm $(LDFLAGS) -o $@

$(OUT)/%.log: $(OUT)/tests.exe
	mkdir -p $@.files
	TEST_FOLDER=$@.files tools/ports/run_cases.sh $* $(RUN) $< >$@
	rm -rf $@.files

-include $(objects:.o=.d)

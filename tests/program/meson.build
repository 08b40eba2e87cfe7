foreach name : ['traps', 'callbacks', 'plans', 'transforms', 'random_loops']
  test_programs += {'name': 'program_' + name, 'sources': files(name + '.c')}
endforeach
foreach name : ['random', 'every_op', 'listing']
  test_programs += {'name': 'program_' + name, 'sources': files(name + '.c'), 'dependencies': sweep}
endforeach
test_programs += {'name': 'program_loops', 'sources': files('loops.c') + counting_allocator}
foreach name : ['cases', 'random']
  test_programs += {'name': 'native_' + name, 'sources': files('native' / name + '.c')}
endforeach
if not meson.is_cross_build()
  encodings = executable('encodings', 'native/encodings.c', dependencies: internal_dep)
  foreach cpu : ['x86_64', 'aarch64']
    test('encodings_' + cpu, find_program('native/encodings.sh'), args: [encodings, cpu], suite: 'program')
  endforeach
endif
foreach name : ['formulas', 'formula_activations']
  test_programs += {'name': name, 'sources': files(name + '.c') + counting_allocator}
endforeach

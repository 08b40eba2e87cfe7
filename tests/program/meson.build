foreach name : ['traps', 'callbacks', 'plans', 'sequences', 'transforms', 'random_loops']
  test_programs += {'name': 'program_' + name, 'sources': files(name + '.c')}
endforeach
foreach name : ['random', 'every_op', 'listing']
  test_programs += {'name': 'program_' + name, 'sources': files(name + '.c'), 'dependencies': sweep}
endforeach
test_programs += {'name': 'program_loops', 'sources': files('loops.c') + counting_allocator}
foreach name : ['formulas', 'formula_activations']
  test_programs += {'name': name, 'sources': files(name + '.c') + counting_allocator}
endforeach

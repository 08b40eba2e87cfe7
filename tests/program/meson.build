foreach name : ['traps', 'callbacks', 'plans', 'transforms', 'random_loops']
  test_programs += {'name': 'program_' + name, 'sources': files(name + '.c')}
endforeach
foreach name : ['random', 'every_op', 'listing']
  test_programs += {'name': 'program_' + name, 'sources': files(name + '.c'), 'dependencies': sweep}
endforeach
test_programs += {'name': 'program_loops', 'sources': files('loops.c') + counting_allocator}

foreach name : ['traps', 'callbacks', 'plans', 'transforms']
  test_programs += {'name': 'program_' + name, 'sources': files(name + '.c')}
endforeach
foreach name : ['random', 'every_op', 'listing']
  test_programs += {'name': 'program_' + name, 'sources': files(name + '.c'), 'dependencies': sweep}
endforeach

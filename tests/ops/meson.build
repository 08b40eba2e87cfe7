samples = declare_dependency(
  link_with: static_library('test_samples', 'samples.c', include_directories: includes, dependencies: check))

foreach name : ['every_op', 'refusals']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c'), 'dependencies': samples}
endforeach
foreach name : ['known_values', 'pitfalls', 'compositions']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach
subdir('activations')
subdir('elementwise')
subdir('shapes')
subdir('reductions')
subdir('matmul')
subdir('linear_algebra')
subdir('fourier')
subdir('images')
subdir('normalization')
subdir('attention')
subdir('recurrent')
subdir('losses')
subdir('random')

samples = declare_dependency(
  link_with: static_library('test_samples', 'samples.c', include_directories: includes, dependencies: check))

foreach name : ['every_op', 'refusals']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c'), 'dependencies': samples}
endforeach
foreach name : ['activations', 'kernels', 'elementwise', 'dtypes', 'shapes', 'reductions', 'products', 'images', 'layers',
                'pitfalls', 'compositions']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

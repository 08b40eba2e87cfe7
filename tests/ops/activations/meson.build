foreach name : ['activations', 'kernels']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

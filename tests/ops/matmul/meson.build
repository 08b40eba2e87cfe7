foreach name : ['einsum', 'packing', 'products']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

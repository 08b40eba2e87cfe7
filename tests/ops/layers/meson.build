foreach name : ['layers', 'norms', 'attention']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

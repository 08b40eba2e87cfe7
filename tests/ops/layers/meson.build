foreach name : ['layers', 'norms', 'attention', 'recurrent']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

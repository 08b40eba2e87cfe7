foreach name : ['layers', 'attention', 'recurrent', 'norms', 'losses']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

foreach name : ['systems', 'determinants', 'decompositions']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

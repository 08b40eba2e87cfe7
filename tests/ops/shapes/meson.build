foreach name : ['shapes', 'parts']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

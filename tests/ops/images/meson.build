foreach name : ['convolutions', 'pooling', 'resize']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

foreach name : ['elementwise', 'dtypes', 'chain_rule', 'functions']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach

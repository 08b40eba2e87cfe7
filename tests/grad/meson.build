foreach name : ['tape', 'functions', 'custom', 'mistakes']
  test_programs += {'name': 'grad_' + name, 'sources': files(name + '.c')}
endforeach

foreach name : ['ode', 'equations', 'transforms']
  test_programs += {'name': 'solvers_' + name, 'sources': files(name + '.c') + counting_allocator}
endforeach

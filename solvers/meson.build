cold_sources += files('conjugate_gradient.c', 'least_squares.c', 'ode.c', 'ode_methods.c', 'ode_probe.c', 'roots.c', 'solver.c')

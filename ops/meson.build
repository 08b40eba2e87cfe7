sources += files('attrs.c', 'call.c', 'promote.c', 'registry.c', 'unbroadcast.c')

# Each folder adds {'x': 'Title'} for each of its lists tgi_x_ops. The reference has them in this order.
op_families = {}
subdir('activations')
subdir('softmax')
subdir('elementwise')
subdir('reductions')
subdir('shapes')
subdir('indexing')
subdir('matmul')
subdir('linear_algebra')
subdir('fourier')
subdir('images')
subdir('normalization')
subdir('attention')
subdir('recurrent')
subdir('losses')
subdir('random')
subdir('elements')

families = []
foreach name, title : op_families
  families += 'apply(@0@, "@1@")'.format(name, title)
endforeach
configure_file(input: 'family_list.h.in', output: 'family_list.h', configuration: {'FAMILIES': ' '.join(families)})

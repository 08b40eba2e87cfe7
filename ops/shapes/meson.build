sources += files('diagonals.c', 'joining.c', 'rearranging.c', 'views.c')
op_families += {'view': 'Views', 'rearranging': 'Rearranging', 'joining': 'Joining', 'diagonal': 'Diagonals'}

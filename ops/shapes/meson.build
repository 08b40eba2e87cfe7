sources += files('borders.c', 'checks.c', 'diagonals.c', 'joining.c', 'rearranging.c', 'slices.c', 'views.c')
op_families += {'view': 'Views', 'rearranging': 'Rearranging', 'slice': 'Slices', 'border': 'Borders',
                'joining': 'Joining', 'diagonal': 'Diagonals'}

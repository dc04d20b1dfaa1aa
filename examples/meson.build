subdir('pipeline')
subdir('shipping')

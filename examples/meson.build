subdir('shipping')

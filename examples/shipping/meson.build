shop_lib = static_library('shop', 'shop.cpp', dependencies: [streamfile_dep, json_dep])
shop_dep = declare_dependency(link_with: shop_lib, dependencies: [streamfile_dep, json_dep])
shop_test_sources = files('shop_test.cpp')

shipping_exe = executable('shipping', 'main.cpp', dependencies: shop_dep)

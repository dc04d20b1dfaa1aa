checkout_lib = static_library('checkout', 'checkout.cpp', dependencies: [streamfile_dep, json_dep])
checkout_dep = declare_dependency(link_with: checkout_lib, dependencies: [streamfile_dep, json_dep])

payments_exe = executable('payments', 'main.cpp', dependencies: [checkout_dep, pubsub_dep])

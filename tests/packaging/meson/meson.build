project('shipping', 'cpp', default_options: ['cpp_std=c++20'])

executable(
  'shipping',
  'main.cpp',
  'shop.cpp',
  dependencies: [dependency('streamfile', version: '>=1.0'), dependency('nlohmann_json')],
)

test_sources += files('ssbench_test.cpp')
if get_option('micro')
  test_sources += files('ssmicro_test.cpp')
endif

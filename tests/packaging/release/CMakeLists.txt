# Builds the programs of release 1.0 against an install.
cmake_minimum_required(VERSION 3.16)
project(release CXX)

find_package(streamfile 1.0 REQUIRED)
find_package(GTest CONFIG REQUIRED)
find_package(simdjson REQUIRED)
link_libraries(streamfile::streamfile)

set(frozen ${CMAKE_CURRENT_SOURCE_DIR}/../../compatibility/1.0)
add_executable(pipeline ${frozen}/examples/pipeline/main.cpp)
add_executable(shipping ${frozen}/examples/shipping/main.cpp ${frozen}/examples/shipping/shop.cpp)

file(GLOB sources ${frozen}/api/*.cpp ${frozen}/examples/shipping/shop*.cpp)
list(FILTER sources EXCLUDE REGEX pubsub_test)
add_executable(tests ${sources})
target_compile_definitions(tests PRIVATE EXAMPLES_FOLDER="${CMAKE_BINARY_DIR}")
target_link_libraries(tests PRIVATE GTest::gmock_main prometheus-cpp-core simdjson::simdjson)
set_target_properties(shipping tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

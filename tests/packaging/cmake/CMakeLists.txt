cmake_minimum_required(VERSION 3.16)
project(shipping CXX)

find_package(streamfile 1.0 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(shipping main.cpp shop.cpp)
target_link_libraries(shipping PRIVATE streamfile::streamfile nlohmann_json::nlohmann_json)

add_executable(shipping-static main.cpp shop.cpp)
target_link_libraries(shipping-static PRIVATE streamfile::static nlohmann_json::nlohmann_json)

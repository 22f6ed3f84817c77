cmake_minimum_required(VERSION 3.28)
project(run_model LANGUAGES CXX)

find_package(vkq CONFIG REQUIRED)

add_executable(run_model run_model.cpp)
target_link_libraries(run_model PRIVATE vkq::vkq)

# A project of its own, which the tests build outside the tree against an installed Interlace.
cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES ${LANGUAGE})

find_package(Interlace 0.1 REQUIRED COMPONENTS ${COMPONENTS})

add_executable(consumer ${SOURCE})
target_link_libraries(consumer PRIVATE Interlace::${LIBRARY})

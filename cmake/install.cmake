# What `cmake --install` gives. All paths are relative, so the installed tree can be moved.
#
#   runtime      the shared libraries
#   program      the gradine program
#   development  headers, static archives, the names that linkers look for, CMake and pkg-config files

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gradine)
set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pkgconfig_to_include ${pkgconfig_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# Installs a library as gradine::<name> for CMake, and as <module> for pkg-config.
function(gradine_install_library target name module requires description)
  set_property(TARGET ${target} PROPERTY EXPORT_NAME ${name})
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} EXPORT gradine
          LIBRARY COMPONENT runtime NAMELINK_COMPONENT development RUNTIME COMPONENT runtime
          ARCHIVE COMPONENT development
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  # There is only one kind of library in a tree, so an archive's needs are not left to --static.
  if(GRADINE_LIBRARY_TYPE STREQUAL STATIC)
    get_property(needed TARGET ${target} PROPERTY GRADINE_NEEDED_NAMES)
    list(TRANSFORM needed PREPEND " -l")
    string(JOIN "" static_libs ${needed} " ${GRADINE_DROP_UNUSED}")
    set(static_cflags " -DGRADINE_STATIC")
  endif()
  configure_file(cmake/gradine.pc.in ${module}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT development)
endfunction()

# A program in C would not link the C++ runtime by itself.
set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
gradine_needs(gradine NAMES ${runtime})

gradine_install_library(gradine gradine gradine "" "${PROJECT_DESCRIPTION}")
install(DIRECTORY include/gradine TYPE INCLUDE COMPONENT development PATTERN io EXCLUDE
        PATTERN mpi.h EXCLUDE PATTERN tasks* EXCLUDE PATTERN c_models.h EXCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/gradine COMPONENT development)

if(GRADINE_IO)
  gradine_install_library(gradine_io io gradine-io "gradine = ${PROJECT_VERSION}"
                          "Data sets and model files for Gradine")
  gradine_install_library(gradine_tasks tasks gradine-tasks "gradine-io = ${PROJECT_VERSION}"
                          "Classifiers, detectors and segmenters from labelled pictures")
  install(DIRECTORY include/gradine/io include/gradine/tasks
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gradine COMPONENT development)
  install(FILES include/gradine/tasks.h include/gradine/c_models.h
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gradine COMPONENT development)
endif()

if(GRADINE_MPI)
  gradine_install_library(gradine_mpi mpi gradine-mpi "gradine = ${PROJECT_VERSION}"
                          "Training on several machines for Gradine")
  install(FILES include/gradine/mpi.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gradine
          COMPONENT development)
endif()

if(GRADINE_PROGRAM)
  set_property(TARGET gradine_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS gradine_cli RUNTIME COMPONENT program)
endif()

install(EXPORT gradine NAMESPACE gradine:: FILE gradine-targets.cmake DESTINATION ${package_dir}
        COMPONENT development)
write_basic_package_version_file(gradine-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/gradine-config.cmake ${PROJECT_BINARY_DIR}/gradine-config-version.cmake
        DESTINATION ${package_dir} COMPONENT development)

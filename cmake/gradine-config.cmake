# find_package(gradine) gives gradine::gradine, and gradine::io, ::tasks and ::mpi if they were built.
# The headers include no other project's, and archives name the system's libraries, so there is no more to find.

include("${CMAKE_CURRENT_LIST_DIR}/gradine-targets.cmake")

foreach(gradine_component IN LISTS gradine_FIND_COMPONENTS)
  if(TARGET gradine::${gradine_component})
    set(gradine_${gradine_component}_FOUND TRUE)
  elseif(gradine_FIND_REQUIRED_${gradine_component})
    set(gradine_FOUND FALSE)
    set(gradine_NOT_FOUND_MESSAGE "This installation has no gradine::${gradine_component}")
  endif()
endforeach()

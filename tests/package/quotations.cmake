# Checks that the documentation's code is code that is compiled and run. A code block that follows
#
#     <!-- from examples/training.cpp -->
#
# must quote that file: each of its paragraphs is a run of the file's lines, at any indentation.
# In the README, every block of C, C++ or Python must name its file.
cmake_minimum_required(VERSION 3.25)

# Code is full of semicolons and brackets, which CMake's lists would take for their own.
function(read_as_plain_text file variable)
  file(READ ${ROOT}/${file} text)
  string(REPLACE ";" "<semicolon>" text "\n${text}")
  string(REPLACE "[" "<open>" text "${text}")
  string(REPLACE "]" "<close>" text "${text}")
  string(REGEX REPLACE "\n +" "\n" text "${text}")
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

function(check_quotation page quotation)
  if(NOT quotation MATCHES "^<!-- from ([^ ]+) -->\n```[a-z]*\n([^`]+)\n```$")
    message(SEND_ERROR "${page}: no code block follows ${quotation}")
    return()
  endif()
  set(file ${CMAKE_MATCH_1})
  string(REPLACE "\n\n" ";" paragraphs "${CMAKE_MATCH_2}")
  read_as_plain_text(${file} source)
  foreach(paragraph IN LISTS paragraphs)
    string(FIND "${source}" "\n${paragraph}\n" position)
    if(position EQUAL -1)
      message(SEND_ERROR "${page} quotes what is not in ${file}:\n${paragraph}")
    endif()
  endforeach()
endfunction()

file(GLOB_RECURSE pages RELATIVE ${ROOT} ${ROOT}/docs/*.md)
foreach(page IN ITEMS README.md ${pages})
  read_as_plain_text(${page} text)
  string(REGEX MATCHALL "<!-- from [^\n]*(\n```[^`]*```)?" quotations "${text}")
  foreach(quotation IN LISTS quotations)
    check_quotation(${page} "${quotation}")
  endforeach()
  if(page STREQUAL README.md AND text MATCHES "[^>]\n```(c|cpp|python)\n([^\n]*)")
    message(SEND_ERROR "${page} does not say where this comes from: ${CMAKE_MATCH_2}")
  endif()
endforeach()

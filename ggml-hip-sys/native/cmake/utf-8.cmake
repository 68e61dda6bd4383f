# The shader tools take narrow paths, which on Windows hold only the characters of the system's code page.
# This manifest makes that UTF-8 for one program, from Windows 10 1903 on.
function(take_utf_8_paths program)
    set(manifest "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/utf-8.manifest")
    if (MSVC)
        target_sources(${program} PRIVATE "${manifest}")
    elseif (WIN32)
        # windres takes narrow paths too, so it gets the text itself.
        file(STRINGS "${manifest}" lines)
        list(JOIN lines "" text)
        string(REPLACE "\"" "'" text "${text}")
        file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/utf-8.rc" CONTENT "1 24 { \"${text}\" }\n")
        target_sources(${program} PRIVATE "${CMAKE_BINARY_DIR}/utf-8.rc")
    endif()
endfunction()

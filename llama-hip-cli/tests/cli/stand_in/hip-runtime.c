// The one function of HIP's that llama-hip calls itself.

#include <string.h>

enum { OFFSET_OF_TARGET = 1160 };

int hipGetDevicePropertiesR0600(char *properties, int device) {
    strcpy(properties + OFFSET_OF_TARGET, "gfx1103");
    return 0;
}

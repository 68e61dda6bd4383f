// The one function of HIP's that llama-hip calls itself, and its choice of devices.

#include "letters.h"

enum { OFFSET_OF_TARGET = 1160 };

const char *visible_hip_letters(void) {
    static char letters[MOST_GPUS + 1];
    static int has_started;
    const char *all = getenv("STAND_IN_HIP"), *visible = getenv("HIP_VISIBLE_DEVICES");
    for (int i = 0; !has_started && all && all[i]; ++i) {
        if (!visible || strchr(visible, '0' + i)) strncat(letters, all + i, 1);
    }
    has_started = 1;
    return letters;
}

int hipGetDevicePropertiesR0600(char *properties, int device) {
    strcpy(properties + OFFSET_OF_TARGET, visible_hip_letters()[device] == 'u' ? "gfx1036" : "gfx1103");
    return 0;
}

// The variable STAND_IN_<NAME> has a letter for each GPU of the module NAME:
//
//     s  sound                     b  takes no tensor over 8 MiB
//     a  aborts when opened        A  aborts while the module loads
//     h  hangs when opened         H  hangs while the module loads
//     r  refuses to open           Z  the same, in any program but the self-test's
//     o  aborts when opened, as out of memory
//     c  crashes in a product      n  gives NaN from products
//     w  gets rope wrong           x  gets gated delta nets wrong
//     f  gets flash attention wrong
//     F  the same, but only for heads of 256
//     m  gets a prompt's products wrong, unless GGML_VK_DISABLE_COOPMAT is 1
//     g  skips a graph that comes for the third time, unless GGML_CUDA_DISABLE_GRAPHS is 1
//     p  loses what another GPU copies to it
//     l  is lost when it must pin over 64 MiB of the host's memory
//     i  the same, and is integrated
//     u  is a gfx1036, behind which no GPU gets its code
//
// Each reports STAND_IN_MIB of memory, or else 8 GiB, and refuses what is past STAND_IN_REAL_MIB.

#include <stdlib.h>
#include <string.h>

enum { MOST_GPUS = 8 };

// Those that HIP_VISIBLE_DEVICES left when HIP started.
const char *visible_hip_letters(void);

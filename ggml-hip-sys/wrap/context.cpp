#include "context.h"

#include "llama-context.h"
#include "llama-memory.h"

bool lh::finish_copies(llama_context * context) {
    const auto update = context->get_memory()->init_update(context, false);
    const auto status = update->get_status();
    return status == LLAMA_MEMORY_STATUS_NO_UPDATE || (status == LLAMA_MEMORY_STATUS_SUCCESS && update->apply());
}

// What the wrappers around upstream's server tell rpc.cpp.
#pragma once

#include <string>

namespace lh {

void rpc_listening();
void rpc_store(const std::string & name, const char * bytes, size_t size);
void rpc_used(const std::string & name);

} // namespace lh

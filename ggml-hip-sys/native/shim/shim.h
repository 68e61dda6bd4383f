// A C interface to every llama.cpp call that can throw, and to the parts of `common` that we use.
//
// A function that can fail returns false or NULL, and leaves the reason in lh_last_error().
// Text is UTF-8. No exception leaves this library. The loader compares a hash of the headers, so any
// declaration may change.
#pragma once

#include "llama.h"

#if defined(_WIN32)
#define LH_API __declspec(dllexport)
#else
#define LH_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

// Borrowed bytes, with no terminator.
typedef struct lh_text {
    const char * data;
    size_t size;
} lh_text;

// Process

// The address of `ggml_init` in the ggml that this library was bound to.
LH_API const void * lh_ggml_anchor(void);
// Why this thread's last failed call failed, with the errors that llama.cpp logged during it.
LH_API const char * lh_last_error(void);
// Whether that was because a back end, or the system, refused memory.
LH_API bool lh_last_error_is_out_of_memory(void);

// Receives whole lines, without the line break, on any thread. Until one is set, nothing is printed.
typedef void (*lh_log_callback)(enum ggml_log_level level, lh_text line);
LH_API void lh_log_set(lh_log_callback callback);

// Until it is cleared with NULL, this thread asks `should_stop` now and then while it renders a template or
// matches a grammar. If that returns true, the call fails.
LH_API void lh_watch(bool (*should_stop)(void *), void * data);

LH_API int32_t lh_physical_cores(void);

// Back ends. Loading one must not overlap any other call.

typedef struct lh_device {
    ggml_backend_dev_t handle;
    const char * backend;
    const char * name;
    const char * description;
    const char * pci_address; // NULL if unknown
    size_t index_in_backend;
    size_t memory_free;
    size_t memory_total;
    enum ggml_backend_dev_type kind;
} lh_device;

LH_API bool lh_backend_load(const char * path);
LH_API size_t lh_device_count(void);
LH_API bool lh_device_get(size_t index, lh_device * device);
// Multiplies small matrices on the device, and checks the results.
LH_API bool lh_device_smoke_test(ggml_backend_dev_t device);
// Writes the size of the largest tensor that the device computes with, or 0 if it has no such limit.
LH_API bool lh_device_largest_tensor(ggml_backend_dev_t device, uint64_t * bytes);
// From now on, what another GPU hands to this one goes through the host. It must not overlap any other call.
LH_API bool lh_device_copy_through_host(ggml_backend_dev_t device);
// Whether the CPU copies matrices of this type into a faster layout when it loads them. It never fails.
LH_API bool lh_cpu_repacks(enum ggml_type type);
LH_API ggml_threadpool_t lh_threadpool_new(int32_t threads);
LH_API void lh_threadpool_free(ggml_threadpool_t pool);

// Models

LH_API struct llama_model * lh_model_load(const char * path, const struct llama_model_params * params);
LH_API struct llama_adapter_lora * lh_adapter_load(struct llama_model * model, const char * path);
LH_API bool lh_quantize(const char * from, const char * to, enum llama_ftype type);

// Sets `count` to the number of tokens, or to its negative if `capacity` is too small.
LH_API bool lh_tokenize(const struct llama_vocab * vocab, lh_text text, bool parse_special,
                        llama_token * tokens, int32_t capacity, int32_t * count);

typedef struct lh_token {
    int32_t size; // of what it decodes to; negative if that did not fit
    enum llama_token_attr attributes;
    bool ends_generation;
} lh_token;

LH_API bool lh_token_piece(const struct llama_vocab * vocab, llama_token id, char * piece, int32_t capacity,
                           lh_token * token);

// Memory

typedef struct lh_memory {
    uint64_t weights;
    uint64_t context; // its caches and its work space
    uint64_t head;    // the same of a draft head
} lh_memory;

typedef struct lh_head {
    const char * path; // NULL for a head in the model's own file
    const struct llama_model_params * model;
    const struct llama_context_params * context;
} lh_head;

// Writes the bytes needed on each of the model's devices and then on the host: `count` items in all.
// It reads no weights and allocates no buffers. `head` may be NULL.
LH_API bool lh_measure(const char * path, const struct llama_model_params * model,
                       const struct llama_context_params * context, const lh_head * head, lh_memory * memory,
                       size_t count);
// For an override that keeps tensors on the CPU.
LH_API ggml_backend_buffer_type_t lh_cpu_buffer_type(void);

// Contexts

typedef struct lh_pending_save lh_pending_save;

LH_API struct llama_context * lh_context_new(struct llama_model * model, const struct llama_context_params * params);
LH_API bool lh_context_set_adapters(struct llama_context * context, struct llama_adapter_lora ** adapters,
                                    float * scales, size_t count);
// Starts the batch, which may still be running on a GPU when this returns.
LH_API bool lh_decode(struct llama_context * context, const struct llama_batch * batch);
// The same, but it waits before each `share` of it, unless that is 0, and fails once `should_stop`. It copies each layer of
// `saves` before it overwrites that. `hidden_states` gets the first `hidden_size` numbers of the last batch's, for which
// neither batch may have more than one output.
LH_API bool lh_decode_paced(struct llama_context * context, const struct llama_batch * batch, float share,
                            ggml_abort_callback should_stop, void * data, lh_pending_save * const * saves, size_t count,
                            float * hidden_states, size_t hidden_size);
// Whether attention skips the other sequences' cells in a shared cache. It never fails.
LH_API bool lh_context_skips_foreign_cells(const struct llama_context * context);
// Only a context that did so when it was new may have `skips`.
LH_API bool lh_context_skip_foreign_cells(struct llama_context * context, bool skips);
// Gives later batches the rope factors of a text of `tokens`, and not those of the context's size.
LH_API bool lh_context_scale_rope(struct llama_context * context, uint32_t tokens);
// These two wait for the batch.
LH_API float * lh_logits(struct llama_context * context, int32_t index);
LH_API const float * lh_embedding(struct llama_context * context, llama_seq_id sequence);
// In a context that does not pool.
LH_API const float * lh_token_embedding(struct llama_context * context, int32_t index);

// Drops the sequence's tokens from `position` on. Fails where the model's memory cannot do that.
LH_API bool lh_sequence_truncate(struct llama_context * context, llama_seq_id sequence, llama_pos position);
LH_API bool lh_sequence_copy(struct llama_context * context, llama_seq_id from, llama_seq_id to);
// A checkpoint is the part of a state that cannot be rewound: recurrent layers, and those with a sliding window.
LH_API bool lh_sequence_size(struct llama_context * context, llama_seq_id sequence, bool is_checkpoint, size_t * size);
LH_API bool lh_sequence_restore(struct llama_context * context, llama_seq_id sequence, bool is_checkpoint,
                                const uint8_t * data, size_t size);
// Writes only the bytes `from` to `to` of a whole state of `size`, to their places in `data`.
LH_API bool lh_sequence_save_part(struct llama_context * context, llama_seq_id sequence, uint8_t * data, size_t size,
                                  size_t from, size_t to);
// Begins to write a state of `size` to `data`. Until that is finished, the context's memory may change only by
// `lh_sequence_truncate`, and by an `lh_decode_paced` that is given the result.
LH_API lh_pending_save * lh_sequence_save_begin(struct llama_context * context, llama_seq_id sequence, bool is_checkpoint,
                                                uint8_t * data, size_t size);
LH_API bool lh_pending_save_finish(lh_pending_save * save);
LH_API void lh_pending_save_free(lh_pending_save * save);

// Speculative decoding

LH_API bool lh_architecture_is_recurrent(const char * architecture);
// Whether `n_rs_seq` lets its recurrent state go back.
LH_API bool lh_architecture_has_rollback(const char * architecture);
// A context for a multi-token head, which `context` must outlive. `head` is the model itself if it has the head.
// From now on `context` gives the hidden state of each token, or of each output if the head shares its KV cache.
LH_API struct llama_context * lh_head_new(struct llama_context * context, struct llama_model * head,
                                          const struct llama_context_params * params);
// Starts a batch in which each token comes with the hidden state of the one before it.
LH_API bool lh_head_decode(struct llama_context * head, const struct llama_batch * batch, const float * const * hidden_states);
// Waits for the batch of a head or of its model, and gives the hidden states in the batch's order.
LH_API const float * lh_hidden_states(struct llama_context * context);

// GBNF grammars. The vocabulary must outlive them.

typedef struct lh_grammar lh_grammar;

LH_API lh_grammar * lh_grammar_new(const struct llama_vocab * vocab, const char * gbnf);
LH_API void lh_grammar_free(lh_grammar * grammar);
LH_API bool lh_grammar_allows(lh_grammar * grammar, llama_token token, bool * allowed);
// Sets the logits of the tokens that cannot come next to minus infinity.
LH_API bool lh_grammar_mask(lh_grammar * grammar, float * logits, size_t count);
// The token must be allowed. After a failure the grammar may only be freed.
LH_API bool lh_grammar_accept(lh_grammar * grammar, llama_token token);

// Chat. The model must outlive its templates and turns.

typedef struct lh_template lh_template;
// One rendered prompt, and the parser for the reply to it.
typedef struct lh_turn lh_turn;

LH_API lh_template * lh_template_new(const struct llama_model * model, lh_text source);
LH_API void lh_template_free(lh_template * chat_template);
LH_API bool lh_template_supports_tools(const lh_template * chat_template, bool * supported);

// `request` is a JSON object: `messages`, `tools` and `tool_choice` in OpenAI's form, `variables`,
// and `reasoning` (a boolean). Its optional `ending` is "open" for a new reply (the default), "continued" to go
// on with the last message, or "closed" for the messages alone.
LH_API lh_turn * lh_turn_new(const lh_template * chat_template, lh_text request);
LH_API void lh_turn_free(lh_turn * turn);
LH_API lh_text lh_turn_prompt(const lh_turn * turn);
// A JSON object: `stops` (strings), `visible_tokens` (control tokens that the parser must see), `opening` (the
// end of the prompt that belongs to the reply), `reasoning_start` and `reasoning_end` (tags, or empty).
LH_API lh_text lh_turn_settings(const lh_turn * turn);
// Sets `grammar` to one that keeps tool calls well-formed, or to NULL if the turn needs none.
LH_API bool lh_turn_grammar(const lh_turn * turn, lh_grammar ** grammar);
// Sets `grammar` to one for a call that starts at once, or to NULL if no marker opens this format's calls.
LH_API bool lh_turn_call_grammar(const lh_turn * turn, lh_grammar ** grammar);

typedef struct lh_tool_call {
    lh_text id;
    lh_text name;
    lh_text arguments;
} lh_tool_call;

// The reply so far; valid until the turn is next used.
typedef struct lh_reply {
    lh_text text;
    lh_text reasoning;
    const lh_tool_call * tool_calls;
    size_t tool_call_count;
} lh_reply;

// `tokens` has an item for each byte of `text`: the token that starts there, or -1.
LH_API bool lh_turn_feed(lh_turn * turn, lh_text text, const llama_token * tokens, bool last, lh_reply * reply);
// Parses the reply as it would be with `text` added, and adds nothing.
LH_API bool lh_turn_preview(lh_turn * turn, lh_text text, lh_reply * reply);

#ifdef __cplusplus
}
#endif

#include "grammar.h"
#include "guard.h"
#include "reply_format.h"

#include "chat.h"

#include <optional>

using namespace lh;

struct lh_template {
    const llama_vocab * vocab;
    common_chat_templates_ptr templates;
};

struct lh_turn {
    const llama_vocab * vocab;
    common_chat_session session;
    std::optional<reply_format> format;
    std::string prompt;
    std::string settings;
    common_chat_input reply;
    common_chat_msg parsed;
    std::vector<lh_tool_call> tool_calls;
    // The lazy grammar applies from the first token, so the reply is nothing but calls.
    bool calls_at_once = false;
    bool finished = false;
};

namespace {

common_chat_templates_inputs parse_request(const common_json & request) {
    common_chat_templates_inputs inputs;
    inputs.messages = common_chat_msgs_parse_oaicompat(request.at("messages"));
    inputs.tools = common_chat_tools_parse_oaicompat(request.at("tools"));
    inputs.tool_choice = common_chat_tool_choice_parse_oaicompat(request.at("tool_choice").get<std::string>());
    inputs.parallel_tool_calls = true;
    inputs.reasoning_format = COMMON_REASONING_FORMAT_AUTO;
    inputs.enable_thinking = request.at("reasoning").get<bool>();
    for (const auto & variable : request.at("variables").items()) {
        inputs.chat_template_kwargs[variable.key()] = variable.value().dump();
    }
    const auto ending = request.contains("ending") ? request.at("ending").get<std::string>() : "open";
    inputs.add_generation_prompt = ending == "open";
    if (ending == "continued") {
        inputs.continue_final_message = COMMON_CHAT_CONTINUATION_AUTO;
    }
    return inputs;
}

template <typename Items> common_json json_list(const Items & items) {
    auto list = common_json::array();
    for (const auto & item : items) {
        list.push_back(item);
    }
    return list;
}

lh_reply lend(lh_turn & turn, common_chat_msg parsed) {
    const auto & message = turn.parsed = std::move(parsed);
    turn.tool_calls.clear();
    for (const auto & call : message.tool_calls) {
        turn.tool_calls.push_back({ borrow(call.id), borrow(call.name), borrow(call.arguments) });
    }
    return { borrow(message.content), borrow(message.reasoning_content), turn.tool_calls.data(), turn.tool_calls.size() };
}

void prepare(lh_turn & turn, const lh_template & chat_template, const common_chat_templates_inputs & inputs) {
    turn.session = { chat_template.templates.get(), turn.vocab, inputs };
    turn.format.emplace(turn.session, inputs, turn.vocab);
}

// Where the model has no reasoning to do first, a required call is an optional one that starts at once.
bool start_with_call(lh_turn & turn, const lh_template & chat_template, common_chat_templates_inputs inputs) {
    if (inputs.tool_choice != COMMON_CHAT_TOOL_CHOICE_REQUIRED) {
        return false;
    }
    inputs.tool_choice = COMMON_CHAT_TOOL_CHOICE_AUTO;
    prepare(turn, chat_template, inputs);

    const auto & start = turn.session.thinking_start_tag();
    const auto opening = string_strip(turn.session.generation_prompt());
    const bool reasons = !start.empty() && (inputs.enable_thinking || string_ends_with(opening, start));
    return !reasons && turn.format->grammar_has_whole_calls();
}

// A grammar that stays out of the way until the model opens a tool call.
llama_sampler * lazy_rules(const lh_turn & turn) {
    std::vector<std::string> patterns;
    llama_tokens tokens;
    const auto & opener = turn.format->call_opener();
    for (const auto & trigger : turn.format->triggers()) {
        // Where a line break must follow the tag, the tag alone is only a mention.
        if (opener == trigger.value + "\n") {
            patterns.push_back(regex_escape(opener));
            continue;
        }
        switch (trigger.type) {
            case COMMON_GRAMMAR_TRIGGER_TYPE_TOKEN:        tokens.push_back(trigger.token); break;
            case COMMON_GRAMMAR_TRIGGER_TYPE_WORD:         patterns.push_back(regex_escape(trigger.value)); break;
            case COMMON_GRAMMAR_TRIGGER_TYPE_PATTERN:      patterns.push_back(trigger.value); break;
            case COMMON_GRAMMAR_TRIGGER_TYPE_PATTERN_FULL: patterns.push_back("^" + trigger.value + "$"); break;
        }
    }
    std::vector<const char *> pointers;
    for (const auto & pattern : patterns) {
        pointers.push_back(pattern.c_str());
    }
    return llama_sampler_init_grammar_lazy_patterns(turn.vocab, turn.format->grammar().c_str(), "root", pointers.data(),
                                                    pointers.size(), tokens.data(), tokens.size());
}

void accept_opening(const lh_turn & turn, llama_sampler * sampler) {
    if (!turn.format->grammar_has_opening()) {
        return;
    }
    for (const auto token : common_chat_input_tokenize(turn.vocab, turn.session.generation_prompt()).tokens) {
        if (token != LLAMA_TOKEN_NULL) {
            llama_sampler_accept(sampler, token);
        }
    }
}

} // namespace

lh_template * lh_template_new(const llama_model * model, lh_text source) {
    return guard([&] {
        require(source.size, "the chat template is empty");
        const auto * vocab = llama_model_get_vocab(model);
        const auto spell = [&](llama_token token) { return token == LLAMA_TOKEN_NULL ? "" : common_token_to_piece(vocab, token); };
        // Given the model, upstream would strip the opening token from each prompt. But tokenizers treat
        // the text after that token differently from the very start of a text.
        auto templates = common_chat_templates_init(nullptr, copy(source), spell(llama_vocab_bos(vocab)), spell(llama_vocab_eos(vocab)));
        return new lh_template{ vocab, std::move(templates) };
    });
}

void lh_template_free(lh_template * chat_template) {
    delete chat_template;
}

bool lh_template_supports_tools(const lh_template * chat_template, bool * supported) {
    return guard([&] {
        *supported = common_chat_templates_get_caps(chat_template->templates.get()).at("supports_tool_calls").get<bool>();
        return true;
    });
}

lh_turn * lh_turn_new(const lh_template * chat_template, lh_text request) {
    return guard([&] {
        auto turn = std::make_unique<lh_turn>();
        turn->vocab = chat_template->vocab;
        const auto inputs = parse_request(common_json::parse(copy(request)));
        turn->calls_at_once = start_with_call(*turn, *chat_template, inputs);
        if (!turn->calls_at_once) {
            prepare(*turn, *chat_template, inputs);
        }
        common_params_sampling sampling;
        turn->session.apply_sampling(sampling);
        turn->prompt = turn->session.prompt().str();

        auto settings = common_json::object();
        settings["stops"] = json_list(turn->session.additional_stops());
        settings["visible_tokens"] = json_list(sampling.preserved_tokens);
        settings["opening"] = turn->session.generation_prompt();
        settings["reasoning_start"] = turn->session.thinking_start_tag();
        settings["reasoning_end"] = turn->format->reasoning_end();
        turn->settings = settings.dump_safe();
        return turn.release();
    });
}

void lh_turn_free(lh_turn * turn) {
    delete turn;
}

lh_text lh_turn_prompt(const lh_turn * turn) {
    return borrow(turn->prompt);
}

lh_text lh_turn_settings(const lh_turn * turn) {
    return borrow(turn->settings);
}

bool lh_turn_grammar(const lh_turn * turn, lh_grammar ** grammar) {
    return guard([&] {
        *grammar = nullptr;
        const auto & gbnf = turn->format->grammar();
        if (gbnf.empty()) {
            return true;
        }
        const bool lazy = turn->format->is_lazy() && !turn->calls_at_once;
        auto made = std::make_unique<lh_grammar>();
        made->rules.reset(lazy ? lazy_rules(*turn) : llama_sampler_init_grammar(turn->vocab, gbnf.c_str(), "root"));
        require(made->rules.get(), "the tools' parameters give no valid grammar");
        accept_opening(*turn, made->rules.get());
        if (lazy) {
            made->reasoning = { turn->vocab, turn->session.generation_prompt(), turn->session.thinking_start_tag(),
                                turn->format->reasoning_end() };
        }
        made->awaits_text = turn->calls_at_once ? turn->vocab : nullptr;
        *grammar = made.release();
        return true;
    });
}

bool lh_turn_call_grammar(const lh_turn * turn, lh_grammar ** grammar) {
    return guard([&] {
        const auto & gbnf = turn->format->grammar();
        *grammar = nullptr;
        if (!gbnf.empty() && turn->format->is_lazy()) {
            llama_sampler_ptr rules(llama_sampler_init_grammar(turn->vocab, gbnf.c_str(), "root"));
            require(rules.get(), "the tools' parameters give no valid grammar");
            accept_opening(*turn, rules.get());
            *grammar = new lh_grammar{ std::move(rules) };
        }
        return true;
    });
}

bool lh_turn_feed(lh_turn * turn, lh_text text, const llama_token * tokens, bool last, lh_reply * reply) {
    return guard([&] {
        require(!turn->finished, "the reply has ended");
        turn->finished = last;
        common_chat_input chunk;
        chunk.text = copy(text);
        chunk.tokens.assign(tokens, tokens + text.size);
        turn->reply.append(chunk);
        *reply = lend(*turn, turn->format->parse(turn->reply, last));
        return true;
    });
}

bool lh_turn_preview(lh_turn * turn, lh_text text, lh_reply * reply) {
    return guard([&] {
        require(!turn->finished, "the reply has ended");
        auto longer = turn->reply;
        longer.append(common_chat_input_tokenize(turn->vocab, copy(text)));
        *reply = lend(*turn, turn->format->parse_strictly(longer));
        return true;
    });
}

// ggml's threads meet after every operation, and upstream's spin until the last has come. While other
// programs keep the cores busy, they spin through the very time that the last one is waiting for.
// These sleep instead, once a wait has shown that the cores are shared. If much of their time still
// goes on waiting, fewer of them work.

struct ggml_threadpool;
void lh_barrier(struct ggml_threadpool * pool);

// Renames upstream's declaration and definition, and leads its calls to ours. Their arguments tell them apart.
#define ggml_barrier(argument) LH_BARRIER_##argument)
#define LH_BARRIER_struct lh_spinning_barrier(struct
#define LH_BARRIER_params lh_barrier(params
#define LH_BARRIER_state lh_barrier(state
#define ggml_graph_compute lh_compute_with_all_threads
#include "ggml-cpu.c"
#undef ggml_barrier
#undef ggml_graph_compute

#ifdef _WIN32
static void sleep_while(atomic_int * word, int value) {
    WaitOnAddress((volatile void *) word, &value, sizeof value, INFINITE);
}

static void wake_all(atomic_int * word) {
    WakeByAddressAll((void *) word);
}
#else
#include <linux/futex.h>
#include <sys/syscall.h>

static void sleep_while(atomic_int * word, int value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

static void wake_all(atomic_int * word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
#endif

enum {
    // In microseconds. A longer wait means that a thread has lost its core.
    LONG_WAIT = 1000,
    // About what sleeping and waking cost.
    SHORT_WAIT = 10,
    // In milliseconds: how long the cores then count as shared.
    MEMORY = 100,
    SPINS_BETWEEN_CLOCKS = 32,
    // These seldom wait long for a core, so they are tried before one alone is. But they may take turns on one.
    FEW_THREADS = 2,
};

static atomic_int sleepers;
// When the last long wait ended, in milliseconds that wrap round.
static atomic_int last_long_wait = -MEMORY;

// The microseconds of all long waits since the last review, and with few threads of all in which one slept.
static atomic_int stalled;

static bool are_cores_shared(int64_t now) {
    return (unsigned) (now / 1000) - (unsigned) atomic_load_explicit(&last_long_wait, memory_order_relaxed) < MEMORY;
}

static bool has_passed_soon(struct ggml_threadpool * pool, int round) {
    for (int spin = 0; spin < SPINS_BETWEEN_CLOCKS; ++spin) {
        if (atomic_load(&pool->n_barrier_passed) != round) {
            return true;
        }
        ggml_thread_cpu_relax();
    }
    return false;
}

static void wait_for_others(struct ggml_threadpool * pool, int round, int threads) {
    if (has_passed_soon(pool, round)) {
        return;
    }
    const int64_t began = ggml_time_us();
    const bool are_shared = are_cores_shared(began);
    // How long a thread spins for the next graph: not at all, or a few milliseconds.
    if (pool->poll != (uint32_t) !are_shared) {
        pool->poll = !are_shared;
    }
    while (ggml_time_us() - began < (are_shared ? SHORT_WAIT : LONG_WAIT)) {
        if (has_passed_soon(pool, round)) {
            return;
        }
    }
    atomic_fetch_add(&sleepers, 1);
    while (atomic_load(&pool->n_barrier_passed) == round) {
        sleep_while(&pool->n_barrier_passed, round);
    }
    atomic_fetch_add(&sleepers, -1);
    const int64_t ended = ggml_time_us();
    if (ended - began >= LONG_WAIT) {
        atomic_store(&last_long_wait, (int) (ended / 1000));
    }
    if (ended - began >= LONG_WAIT || threads <= FEW_THREADS) {
        atomic_fetch_add(&stalled, (int) MIN(ended - began, 100 * LONG_WAIT));
    }
}

void lh_barrier(struct ggml_threadpool * pool) {
    const int threads = atomic_load_explicit(&pool->n_graph, memory_order_relaxed) & GGML_THREADPOOL_N_THREADS_MASK;
    if (threads == 1) {
        return;
    }
    const int round = atomic_load(&pool->n_barrier_passed);
    if (atomic_fetch_add(&pool->n_barrier, 1) < threads - 1) {
        wait_for_others(pool, round, threads);
        return;
    }
    atomic_store_explicit(&pool->n_barrier, 0, memory_order_relaxed);
    atomic_fetch_add(&pool->n_barrier_passed, 1);
    if (atomic_load(&sleepers) > 0) {
        wake_all(&pool->n_barrier_passed);
    }
}

// For the operations in upstream's other files.
void ggml_barrier(struct ggml_threadpool * pool) {
    lh_barrier(pool);
}

enum {
    // In microseconds of computing.
    REVIEW_PERIOD = 50000,
    // Longer operations outlast the wait for a core, and gain from every thread.
    SHORT_OPERATION = 100,
    // More threads are tried again after this many times the time that they lost.
    PATIENCE = 30,
};

// Other threads' graphs count too, since they meet the same busy cores.
static atomic_int thread_limit = GGML_MAX_N_THREADS, time_since_review, nodes_since_review, next_try;

static void review(int threads, int nodes, int64_t began, int64_t ended) {
    const int spent = (int) MIN(ended - began, 100 * REVIEW_PERIOD);
    const int period = atomic_fetch_add(&time_since_review, spent) + spent;
    nodes += atomic_fetch_add(&nodes_since_review, nodes);
    if (period < REVIEW_PERIOD) {
        return;
    }
    const int lost = atomic_load(&stalled) / threads, now = (int) (ended / 1000);
    atomic_store(&stalled, 0);
    atomic_store(&time_since_review, 0);
    atomic_store(&nodes_since_review, 0);
    if (lost > (threads > FEW_THREADS ? period / 2 : 2 * period / 5) && (period - lost) / MAX(nodes, 1) < SHORT_OPERATION) {
        atomic_store(&thread_limit, threads > FEW_THREADS ? MAX(threads / 4, FEW_THREADS) : 1);
        atomic_store(&next_try, (int) ((unsigned) now + PATIENCE * (period / 1000)));
    } else if ((int) ((unsigned) now - (unsigned) atomic_load(&next_try)) >= 0) {
        atomic_store(&thread_limit, MIN(2 * atomic_load(&thread_limit), GGML_MAX_N_THREADS));
    }
}

GGML_BACKEND_API enum ggml_status ggml_graph_compute(struct ggml_cgraph * graph, struct ggml_cplan * plan);

enum ggml_status ggml_graph_compute(struct ggml_cgraph * graph, struct ggml_cplan * plan) {
    if (plan->n_threads == 1) {
        return lh_compute_with_all_threads(graph, plan);
    }
    struct ggml_cplan limited = *plan;
    limited.n_threads = MIN(plan->n_threads, atomic_load(&thread_limit));
    const int64_t began = ggml_time_us();
    const enum ggml_status status = lh_compute_with_all_threads(graph, &limited);
    review(limited.n_threads, graph->n_nodes, began, ggml_time_us());
    return status;
}

#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <iterator>
#include <thread>
#include <vector>

// Does `count` tasks on several threads. Each has a worker from `new_worker`, which is called with a task's index.
template <typename NewWorker> void share_among_threads(size_t count, NewWorker && new_worker) {
    constexpr unsigned most_threads = 8;
    std::atomic<size_t> next = 0;
    std::vector<decltype(new_worker())> workers;
    std::generate_n(std::back_inserter(workers), std::clamp(std::thread::hardware_concurrency(), 1u, most_threads), new_worker);
    std::vector<std::future<void>> threads;
    for (const auto & worker : workers) {
        threads.push_back(std::async(std::launch::async, [&] {
            for (size_t index; (index = next++) < count;) {
                worker(index);
            }
        }));
    }
    for (auto & thread : threads) {
        thread.get();
    }
}

// Plays dxgi.dll, gdi32.dll and pdh.dll on a machine with a card and an integrated GPU. The
// tables and structures of the first and the last are those of their own headers.
#define COBJMACROS
#define INITGUID
#include <windows.h>

#include <dxgi.h>
#include <pdh.h>
#include <pdhmsg.h>

#define MIB(count) ((SIZE_T) (count) << 20)

static const DXGI_ADAPTER_DESC1 descriptions[] = {
    { L"AMD Radeon RX 7900 XTX", 0x1002, 0x744c, 0, 0, MIB(24560), 0, MIB(32000), { 0xC3F1, 1 } },
    { L"AMD Radeon(TM) Graphics", 0x1002, 0x164e, 0, 0, MIB(512), 0, MIB(32000), { 0xD000, 0 } },
    { L"Microsoft Basic Render Driver", 0x1414, 0x8c, 0, 0, 0, 0, MIB(32000), { 7, 0 }, DXGI_ADAPTER_FLAG_SOFTWARE },
};
static IDXGIAdapter1 adapters[ARRAYSIZE(descriptions)];

static ULONG WINAPI release(void *self) { return 0; }

static HRESULT WINAPI describe(IDXGIAdapter1 *self, DXGI_ADAPTER_DESC1 *description) {
    *description = descriptions[self - adapters];
    return S_OK;
}

static HRESULT WINAPI enumerate(IDXGIFactory1 *self, UINT index, IDXGIAdapter1 **adapter) {
    static IDXGIAdapter1Vtbl table = { .Release = (void *) release, .GetDesc1 = describe };
    if (index >= ARRAYSIZE(adapters)) return DXGI_ERROR_NOT_FOUND;
    adapters[index].lpVtbl = &table;
    *adapter = &adapters[index];
    return S_OK;
}

HRESULT WINAPI CreateDXGIFactory1(REFIID kind, void **result) {
    static IDXGIFactory1Vtbl table = { .Release = (void *) release, .EnumAdapters1 = enumerate };
    static IDXGIFactory1 factory = { &table };
    if (!IsEqualIID(kind, &IID_IDXGIFactory1)) return E_NOINTERFACE;
    *result = &factory;
    return S_OK;
}

struct opening { LUID luid; UINT handle; };
struct question { UINT handle, kind, *answer, size; };

LONG WINAPI D3DKMTOpenAdapterFromLuid(struct opening *opening) {
    opening->handle = opening->luid.LowPart;
    return 0;
}

LONG WINAPI D3DKMTQueryAdapterInfo(struct question *question) {
    question->answer[0] = question->handle == 0xC3F1 ? 3 : -1;
    return question->kind == 6 && question->size == 12 ? 0 : -1;
}

LONG WINAPI D3DKMTCloseAdapter(const UINT *handle) { return 0; }

PDH_STATUS WINAPI PdhOpenQueryW(LPCWSTR source, DWORD_PTR data, PDH_HQUERY *query) { return ERROR_SUCCESS; }
PDH_STATUS WINAPI PdhCollectQueryData(PDH_HQUERY query) { return ERROR_SUCCESS; }

// A counter's handle is its value.
PDH_STATUS WINAPI PdhAddEnglishCounterW(PDH_HQUERY query, LPCWSTR path, DWORD_PTR data, PDH_HCOUNTER *counter) {
    const BOOL is_dedicated = !wcscmp(path, L"\\GPU Adapter Memory(*)\\Dedicated Usage");
    *counter = (PDH_HCOUNTER) MIB(is_dedicated ? 5000 : 100);
    return is_dedicated || !wcscmp(path, L"\\GPU Adapter Memory(*)\\Shared Usage") ? ERROR_SUCCESS : PDH_CSTATUS_NO_COUNTER;
}

PDH_STATUS WINAPI PdhGetFormattedCounterArrayW(PDH_HCOUNTER counter, DWORD format, DWORD *bytes, DWORD *count,
                                               PDH_FMT_COUNTERVALUE_ITEM_W *items) {
    const PDH_FMT_COUNTERVALUE_ITEM_W all[] = {
        { L"luid_0x00000000_0x0000D000_phys_0", { PDH_CSTATUS_INVALID_DATA, { .largeValue = 1 } } },
        { L"luid_0x00000001_0x0000C3F1_phys_0", { PDH_CSTATUS_VALID_DATA, { .largeValue = (LONGLONG) counter } } },
    };
    const DWORD room = *bytes;
    *bytes = sizeof all;
    *count = ARRAYSIZE(all);
    if (room < sizeof all) return PDH_MORE_DATA;
    memcpy(items, all, sizeof all);
    return format == PDH_FMT_LARGE ? ERROR_SUCCESS : PDH_INVALID_ARGUMENT;
}

//! DXGI's list of adapters, and the kernel's address of each.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};

use libloading::Library;
use rocm_locate::PciAddress;
use windows_sys::Wdk::Graphics::Direct3D::{
    D3DKMT_ADAPTERADDRESS, D3DKMT_CLOSEADAPTER, D3DKMT_OPENADAPTERFROMLUID,
    D3DKMT_QUERYADAPTERINFO, KMTQAITYPE_ADAPTERADDRESS,
};
use windows_sys::Win32::Foundation::LUID;
use windows_sys::core::GUID;

const IID_FACTORY_1: GUID = GUID::from_u128(0x770aae78_f26f_4dba_a829_253c83d1b387);
/// Places in the tables of `IUnknown`, `IDXGIFactory1` and `IDXGIAdapter1`.
const RELEASE: usize = 2;
const ENUM_ADAPTERS_1: usize = 12;
const GET_DESC_1: usize = 10;
const FLAG_SOFTWARE: u32 = 2;

/// `DXGI_ADAPTER_DESC1`.
#[repr(C)]
pub(super) struct Description {
    pub name: [u16; 128],
    pub vendor_id: u32,
    pub device_id: u32,
    _subsystem_and_revision: [u32; 2],
    pub dedicated_video_memory: usize,
    pub dedicated_system_memory: usize,
    pub shared_system_memory: usize,
    pub luid: LUID,
    flags: u32,
}

/// One reference to a COM object, which starts with a pointer to its table of functions.
#[repr(transparent)]
struct Object(NonNull<*const *const c_void>);

impl Object {
    /// # Safety
    /// The table must have a function of type `F` at `place`.
    unsafe fn method<F: Copy>(&self, place: usize) -> F {
        // SAFETY: the object is live, and the rest is passed on to the caller.
        unsafe { self.0.read().add(place).cast::<F>().read() }
    }

    fn this(&self) -> *mut c_void {
        self.0.as_ptr().cast()
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: every COM object has this function there, and the reference is ours.
        unsafe {
            self.method::<unsafe extern "system" fn(*mut c_void) -> u32>(RELEASE)(self.this())
        };
    }
}

/// The adapters that are hardware.
///
/// # Safety
/// `dxgi` must be that library of Windows.
pub(super) unsafe fn list(dxgi: &Library) -> Option<Vec<Description>> {
    type Create = unsafe extern "system" fn(&GUID, &mut Option<Object>) -> i32;
    type Enumerate = unsafe extern "system" fn(*mut c_void, u32, &mut Option<Object>) -> i32;
    type Describe = unsafe extern "system" fn(*mut c_void, &mut Description) -> i32;
    // SAFETY: dxgi.h gives the functions these types and places. Each leaves its result null if it
    // fails, and zeros are a valid description.
    unsafe {
        let mut factory = None;
        dxgi.get::<Create>("CreateDXGIFactory1").ok()?(&IID_FACTORY_1, &mut factory);
        let factory = factory?;
        let adapters = (0..).map_while(|index| {
            let mut adapter = None;
            factory.method::<Enumerate>(ENUM_ADAPTERS_1)(factory.this(), index, &mut adapter);
            adapter
        });
        let describe = |adapter: Object| {
            let mut found = std::mem::zeroed();
            let status = adapter.method::<Describe>(GET_DESC_1)(adapter.this(), &mut found);
            (status >= 0 && found.flags & FLAG_SOFTWARE == 0).then_some(found)
        };
        Some(adapters.filter_map(describe).collect())
    }
}

/// # Safety
/// `gdi` must be gdi32.dll.
pub(super) unsafe fn address(gdi: &Library, luid: LUID) -> Option<PciAddress> {
    type Call<T> = unsafe extern "system" fn(&mut T) -> i32;
    let mut found = D3DKMT_ADAPTERADDRESS::default();
    let mut opened = D3DKMT_OPENADAPTERFROMLUID {
        AdapterLuid: luid,
        hAdapter: 0,
    };
    let mut question = D3DKMT_QUERYADAPTERINFO {
        hAdapter: 0,
        Type: KMTQAITYPE_ADAPTERADDRESS,
        pPrivateDriverData: null_mut(),
        PrivateDriverDataSize: size_of_val(&found) as u32,
    };
    // SAFETY: d3dkmthk.h gives the functions these types, and `found` has the size that is passed.
    let status = unsafe {
        let open = gdi.get::<Call<_>>("D3DKMTOpenAdapterFromLuid").ok()?;
        let query = gdi.get::<Call<_>>("D3DKMTQueryAdapterInfo").ok()?;
        let close = gdi.get::<Call<_>>("D3DKMTCloseAdapter").ok()?;
        if open(&mut opened) < 0 {
            return None;
        }
        (question.hAdapter, question.pPrivateDriverData) =
            (opened.hAdapter, (&raw mut found).cast());
        let status = query(&mut question);
        close(&mut D3DKMT_CLOSEADAPTER {
            hAdapter: opened.hAdapter,
        });
        status
    };
    // An adapter that is on no bus has all ones.
    let byte = |number: u32| u8::try_from(number).ok().filter(|_| status >= 0);
    Some(PciAddress::new(
        0,
        byte(found.BusNumber)?,
        byte(found.DeviceNumber)?,
        byte(found.FunctionNumber)?,
    ))
}

//! The calls of Vulkan: one device for the process, and a submission for each dispatch.

#![expect(unsafe_code, reason = "Vulkan is a C interface")]

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Mutex, OnceLock, PoisonError};

use ash::vk;

use crate::{Error, Result, Target, Workgroup};

/// The bytes around each buffer that must stay as they are, and their value. No device wants more alignment.
const GUARD: usize = 256;
const UNTOUCHED: u8 = 0xa5;
const PUSH_CONSTANT_BYTES: u32 = 128;

/// The number and the name of a capability that a module may declare though no feature of its target says so.
type Capability = (u32, &'static str);
const INT64: Capability = (11, "Int64");
const SUBGROUP_ARITHMETIC: Capability = (63, "GroupNonUniformArithmetic");

pub struct Device {
    /// It keeps the library loaded.
    _library: ash::Entry,
    handle: ash::Device,
    queue: Mutex<vk::Queue>,
    family: u32,
    memory: vk::PhysicalDeviceMemoryProperties,
    limits: vk::PhysicalDeviceLimits,
    missing: Vec<Capability>,
    pub name: String,
    /// The target with all of its features.
    pub target: Target,
}

pub struct Dispatch<'a> {
    pub entry: &'a str,
    pub groups: [u32; 3],
    pub constants: Vec<u8>,
    /// By binding. They get what the dispatch leaves in them.
    pub buffers: Vec<Vec<u8>>,
}

fn failure(what: &str) -> impl Fn(vk::Result) -> Error + '_ {
    move |code| Error::new(format!("Vulkan cannot {what}: {code}"))
}

/// Vulkan objects, which are destroyed in reverse when it is dropped. None may be in use then.
struct Owner<'d> {
    device: &'d ash::Device,
    destroyers: Vec<Box<dyn FnOnce() + 'd>>,
}

type Destroy<T> = unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>);

impl<'d> Owner<'d> {
    fn own<T: Copy + 'd>(
        &mut self,
        what: &str,
        made: ash::prelude::VkResult<T>,
        destroy: Destroy<T>,
    ) -> Result<T> {
        let (device, object) = (self.device, made.map_err(failure(what))?);
        // SAFETY: the object is this device's, and every dispatch is waited for.
        self.destroyers.push(Box::new(move || unsafe { destroy(device, object, None) }));
        Ok(object)
    }
}

impl Drop for Owner<'_> {
    fn drop(&mut self) {
        self.destroyers.drain(..).rev().for_each(|destroy| destroy());
    }
}

impl Device {
    /// The first device whose name holds the text in `HEMI_VULKAN_DEVICE`. A GPU comes before a CPU.
    pub fn shared() -> Result<&'static Device> {
        static DEVICE: OnceLock<Result<Device>> = OnceLock::new();
        DEVICE.get_or_init(Device::open).as_ref().map_err(Error::clone)
    }

    fn open() -> Result<Device> {
        let wanted = std::env::var("HEMI_VULKAN_DEVICE").unwrap_or_default();
        // SAFETY: the loader is a system library, and every structure outlives the call that reads it.
        unsafe {
            let library =
                ash::Entry::load().map_err(|error| Error::new(format!("cannot load Vulkan: {error}")))?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let instance = library
                .create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None);
            let instance = instance.map_err(failure("start"))?;
            let describe = |physical| {
                let properties = instance.get_physical_device_properties(physical);
                let name = properties.device_name_as_c_str().ok()?.to_string_lossy().into_owned();
                let families = instance.get_physical_device_queue_family_properties(physical);
                let family = families
                    .iter()
                    .position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))?;
                let suits = properties.api_version >= vk::API_VERSION_1_2 && name.contains(&wanted);
                suits.then_some((physical, properties, name, family as u32))
            };
            let all = instance.enumerate_physical_devices().map_err(failure("list its devices"))?;
            let (physical, properties, name, family) = (all.into_iter().filter_map(describe))
                .min_by_key(|(_, properties, ..)| properties.device_type == vk::PhysicalDeviceType::CPU)
                .ok_or_else(|| Error::new(format!("no device has Vulkan 1.2 and `{wanted}` in its name")))?;

            let (mut older, mut newer) =
                <(vk::PhysicalDeviceVulkan11Features, vk::PhysicalDeviceVulkan12Features)>::default();
            let mut features =
                vk::PhysicalDeviceFeatures2::default().push_next(&mut older).push_next(&mut newer);
            instance.get_physical_device_features2(physical, &mut features);
            // A caller may give any code, and a CPU's driver runs it in this process: no access may leave its buffer.
            let has_int64 = features.features.shader_int64 != 0;
            let basic = vk::PhysicalDeviceFeatures::default()
                .robust_buffer_access(features.features.robust_buffer_access != 0)
                .shader_int64(has_int64);
            let mut floats = vk::PhysicalDeviceFloatControlsProperties::default();
            let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
            instance.get_physical_device_properties2(
                physical,
                &mut vk::PhysicalDeviceProperties2::default()
                    .push_next(&mut floats)
                    .push_next(&mut subgroups),
            );
            let reduces = subgroups.supported_operations.contains(vk::SubgroupFeatureFlags::ARITHMETIC);
            let optional = [(has_int64, INT64), (reduces, SUBGROUP_ARITHMETIC)];
            if floats.shader_rounding_mode_rte_float32 & floats.shader_signed_zero_inf_nan_preserve_float32
                == 0
            {
                return Err(Error::new(format!(
                    "{name} does not promise IEEE 754's rounding and special values in f32"
                )));
            }
            let halves = newer.shader_float16
                & floats.shader_rounding_mode_rte_float16
                & floats.shader_signed_zero_inf_nan_preserve_float16;
            let offered = [
                ("+float16", halves),
                ("+denorm16", halves & floats.shader_denorm_preserve_float16),
                ("+storage16", older.storage_buffer16_bit_access),
            ];
            let offered: Vec<&str> =
                offered.into_iter().filter(|&(_, has)| has != 0).map(|(name, _)| name).collect();

            let mut older = vk::PhysicalDeviceVulkan11Features::default()
                .storage_buffer16_bit_access(older.storage_buffer16_bit_access != 0);
            let mut newer = vk::PhysicalDeviceVulkan12Features::default()
                .shader_float16(halves != 0)
                .shader_subgroup_extended_types(newer.shader_subgroup_extended_types != 0);
            let queues =
                [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_features(&basic);
            let handle =
                instance.create_device(physical, &info.push_next(&mut older).push_next(&mut newer), None);
            let handle = handle.map_err(failure("open the device"))?;
            Ok(Device {
                _library: library,
                queue: Mutex::new(handle.get_device_queue(family, 0)),
                handle,
                family,
                memory: instance.get_physical_device_memory_properties(physical),
                limits: properties.limits,
                missing: optional
                    .into_iter()
                    .filter(|&(has, _)| !has)
                    .map(|(_, capability)| capability)
                    .collect(),
                name,
                target: Target::new("spirv")?.with_features(&offered.join(","))?,
            })
        }
    }

    pub fn check_has(&self, target: &Target) -> Result<()> {
        match target.model().features().find(|name| !self.target.model().has_feature(name)) {
            Some(missing) => Err(Error::new(format!("{} lacks {missing}", self.name))),
            None => Ok(()),
        }
    }

    pub fn check_fits(&self, workgroup: Workgroup) -> Result<()> {
        let (name, sizes) = (&self.name, self.limits.max_compute_work_group_size);
        let (invocations, memory) =
            (self.limits.max_compute_work_group_invocations, self.limits.max_compute_shared_memory_size);
        let is_too_long = workgroup.size.iter().zip(sizes).any(|(&size, most)| size > most);
        if is_too_long || workgroup.invocations() > invocations || workgroup.memory > memory {
            let limits = format!("{invocations} invocations, sides of {sizes:?} and {memory} bytes");
            return Err(Error::new(format!("a workgroup of {name} has at most {limits}")));
        }
        Ok(())
    }

    fn owner(&self) -> Owner<'_> {
        Owner { device: &self.handle, destroyers: Vec::new() }
    }

    /// Takes a module that hemi wrote for features that the device has.
    pub fn load(&self, code: &[u8]) -> Result<Shader<'_>> {
        let words: Vec<u32> = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        // The declarations of capabilities follow the five words of the header.
        const OP_CAPABILITY: u32 = 2 << 16 | 17;
        let declared = words[5..].chunks(2).take_while(|pair| pair[0] == OP_CAPABILITY);
        if let Some((_, name)) =
            self.missing.iter().find(|(number, _)| declared.clone().any(|pair| pair[1] == *number))
        {
            return Err(Error::new(format!("{} lacks the capability {name}", self.name)));
        }
        // SAFETY: the module is valid, and the device has its capabilities.
        let made = unsafe {
            self.handle.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&words), None)
        };
        let mut owner = self.owner();
        let module = owner.own("take the module", made, ash::Device::destroy_shader_module)?;
        Ok(Shader { device: self, owner, module, pipelines: HashMap::new() })
    }
}

#[derive(Clone, Copy)]
struct Pipeline {
    handle: vk::Pipeline,
    layout: vk::PipelineLayout,
    set_layout: vk::DescriptorSetLayout,
}

pub struct Shader<'d> {
    device: &'d Device,
    owner: Owner<'d>,
    module: vk::ShaderModule,
    pipelines: HashMap<String, Pipeline>,
}

const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;
const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;

impl Shader<'_> {
    fn pipeline(&mut self, entry: &str, buffers: u32) -> Result<Pipeline> {
        if let Some(&pipeline) = self.pipelines.get(entry) {
            return Ok(pipeline);
        }
        let (device, owner) = (&self.device.handle, &mut self.owner);
        let name = CString::new(entry).expect("a verified name has no NUL");
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(STORAGE).descriptor_count(1);
        let bindings: Vec<_> =
            (0..buffers).map(|number| binding.binding(number).stage_flags(STAGE)).collect();
        let constants = [vk::PushConstantRange::default().stage_flags(STAGE).size(PUSH_CONSTANT_BYTES)];
        // SAFETY: the module has the entry point, which uses no other bindings.
        let pipeline = unsafe {
            let made = device.create_descriptor_set_layout(
                &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                None,
            );
            let sets =
                [owner.own("lay out the buffers", made, ash::Device::destroy_descriptor_set_layout)?];
            let info =
                vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&constants);
            let made = device.create_pipeline_layout(&info, None);
            let layout = owner.own("lay out a pipeline", made, ash::Device::destroy_pipeline_layout)?;
            let stage =
                vk::PipelineShaderStageCreateInfo::default().stage(STAGE).module(self.module).name(&name);
            let info = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout)];
            let made = device.create_compute_pipelines(vk::PipelineCache::null(), &info, None);
            let made = made.map(|pipelines| pipelines[0]).map_err(|(_, code)| code);
            let handle = owner.own("compile the entry point", made, ash::Device::destroy_pipeline)?;
            Pipeline { handle, layout, set_layout: sets[0] }
        };
        Ok(*self.pipelines.entry(entry.to_owned()).or_insert(pipeline))
    }

    pub fn dispatch(&mut self, dispatch: &mut Dispatch<'_>) -> Result<()> {
        let (Device { name, limits, .. }, buffers) = (self.device, &dispatch.buffers);
        let excesses = [
            (
                "workgroups",
                dispatch
                    .groups
                    .iter()
                    .zip(limits.max_compute_work_group_count)
                    .any(|(&count, most)| count > most),
            ),
            ("buffers", buffers.len() > limits.max_per_stage_descriptor_storage_buffers as usize),
            (
                "bytes in a buffer",
                buffers.iter().any(|bytes| bytes.len() > limits.max_storage_buffer_range as usize),
            ),
        ];
        if let Some((what, _)) = excesses.into_iter().find(|&(_, is_exceeded)| is_exceeded) {
            return Err(Error::new(format!("{name} does not allow so many {what}")));
        }
        let pipeline = self.pipeline(dispatch.entry, buffers.len() as u32)?;
        let (mut image, mut places) = (vec![UNTOUCHED; GUARD], Vec::new());
        for bytes in buffers {
            places.push(image.len()..image.len() + bytes.len());
            image.extend(bytes);
            image.resize(image.len().next_multiple_of(GUARD) + GUARD, UNTOUCHED);
        }
        self.device.submit(pipeline, dispatch, &places, &mut image)?;
        for (index, (bytes, place)) in dispatch.buffers.iter_mut().zip(places).enumerate() {
            let (before, after) = (&image[place.start - GUARD..place.start], &image[place.end..][..GUARD]);
            if before.iter().chain(after).any(|&byte| byte != UNTOUCHED) {
                return Err(Error::new(format!("it wrote beside array {}", index + 1)));
            }
            bytes.copy_from_slice(&image[place]);
        }
        Ok(())
    }
}

impl Device {
    /// Runs a dispatch on a copy of `image`, of which each of `places` is a buffer, and copies it back.
    fn submit(
        &self,
        pipeline: Pipeline,
        dispatch: &Dispatch<'_>,
        places: &[std::ops::Range<usize>],
        image: &mut [u8],
    ) -> Result<()> {
        let (device, mut owner, size) = (&self.handle, self.owner(), image.len() as u64);
        // SAFETY: the mapping has the image's size, the places lie within it, and the host touches it only
        // before the submission and after the wait. The queue is locked.
        unsafe {
            let info = vk::BufferCreateInfo::default().size(size).usage(vk::BufferUsageFlags::STORAGE_BUFFER);
            let buffer =
                owner.own("make a buffer", device.create_buffer(&info, None), ash::Device::destroy_buffer)?;
            let needs = device.get_buffer_memory_requirements(buffer);
            let visible = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
            let kinds = (0..).zip(self.memory.memory_types_as_slice());
            let (kind, _) = kinds
                .filter(|(index, kind)| {
                    needs.memory_type_bits >> index & 1 == 1 && kind.property_flags.contains(visible)
                })
                .min_by_key(|(_, kind)| !kind.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL))
                .expect("Vulkan promises memory that the host sees");
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
            let memory = owner.own(
                "allocate memory",
                device.allocate_memory(&info, None),
                ash::Device::free_memory,
            )?;
            device.bind_buffer_memory(buffer, memory, 0).map_err(failure("bind memory"))?;
            let mapped = device
                .map_memory(memory, 0, size, vk::MemoryMapFlags::empty())
                .map_err(failure("map memory"))?;
            mapped.cast::<u8>().copy_from_nonoverlapping(image.as_ptr(), image.len());

            let sizes =
                [vk::DescriptorPoolSize { ty: STORAGE, descriptor_count: places.len().max(1) as u32 }];
            let made = device.create_descriptor_pool(
                &vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes),
                None,
            );
            let pool = owner.own("make descriptors", made, ash::Device::destroy_descriptor_pool)?;
            let layouts = [pipeline.set_layout];
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
            let sets = device.allocate_descriptor_sets(&info).map_err(failure("make descriptors"))?;
            for (place, binding) in places.iter().zip(0..) {
                // The range takes in the guard behind, or the device might drop the stores that it is there to catch.
                let range =
                    (place.len() + GUARD).min(self.limits.max_storage_buffer_range as usize) as u64 & !3;
                let info = [vk::DescriptorBufferInfo { buffer, offset: place.start as u64, range }];
                let write = vk::WriteDescriptorSet::default().dst_set(sets[0]).dst_binding(binding);
                device.update_descriptor_sets(&[write.descriptor_type(STORAGE).buffer_info(&info)], &[]);
            }

            let made = device.create_command_pool(
                &vk::CommandPoolCreateInfo::default().queue_family_index(self.family),
                None,
            );
            let pool = owner.own("make commands", made, ash::Device::destroy_command_pool)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let all = device.allocate_command_buffers(&info).map_err(failure("make commands"))?;
            let (commands, compute, [x, y, z]) = (all[0], vk::PipelineBindPoint::COMPUTE, dispatch.groups);
            device.begin_command_buffer(commands, &Default::default()).map_err(failure("record commands"))?;
            device.cmd_bind_pipeline(commands, compute, pipeline.handle);
            device.cmd_bind_descriptor_sets(commands, compute, pipeline.layout, 0, &sets, &[]);
            if !dispatch.constants.is_empty() {
                device.cmd_push_constants(commands, pipeline.layout, STAGE, 0, &dispatch.constants);
            }
            device.cmd_dispatch(commands, x, y, z);
            let written = vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::SHADER_WRITE);
            let (from, to) = (vk::PipelineStageFlags::COMPUTE_SHADER, vk::PipelineStageFlags::HOST);
            let barriers = [written.dst_access_mask(vk::AccessFlags::HOST_READ)];
            device.cmd_pipeline_barrier(
                commands,
                from,
                to,
                vk::DependencyFlags::empty(),
                &barriers,
                &[],
                &[],
            );
            device.end_command_buffer(commands).map_err(failure("record commands"))?;

            let queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
            let submitted = device.queue_submit(
                *queue,
                &[vk::SubmitInfo::default().command_buffers(&all)],
                vk::Fence::null(),
            );
            submitted.and_then(|()| device.queue_wait_idle(*queue)).map_err(failure("run the dispatch"))?;
            mapped.cast::<u8>().copy_to_nonoverlapping(image.as_mut_ptr(), image.len());
        }
        Ok(())
    }
}

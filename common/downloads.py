"""The templates' model files, and where each comes from."""

_HUB = "https://huggingface.co"
_Z_IMAGE = "Comfy-Org/z_image_turbo/resolve/main/split_files"
_QWEN = "Comfy-Org/Qwen-Image_ComfyUI/resolve/main/split_files"
_QWEN_EDIT = "Comfy-Org/Qwen-Image-Edit_ComfyUI/resolve/main/split_files"
_LIGHTNING = "lightx2v/Qwen-Image-Lightning/resolve/main/Qwen-Image-Edit-2509"
SDXL, REFINER = "sd_xl_base_1.0.safetensors", "sd_xl_refiner_1.0.safetensors"
T5, PIXEDIT = "t5xxl_fp16.safetensors", "epoch_40_step_90041.pth"
KLEIN, Z_IMAGE = "flux-2-klein-4b-fp8.safetensors", "z_image_turbo_int8_convrot.safetensors"
QWEN_3, JUDGE = "qwen_3_4b_fp8_mixed.safetensors", "qwen3vl_4b_fp8_scaled.safetensors"
SAM3 = "sam3.1_multiplex_fp16.safetensors"
QWEN_EDIT = "qwen_image_edit_2509_fp8_e4m3fn.safetensors"
QWEN_VL = "qwen_2.5_vl_7b_fp8_scaled.safetensors"
LIGHTNING = "Qwen-Image-Edit-2509-Lightning-4steps-V1.0-bf16.safetensors"
_PLACES = {
    "checkpoints": {
        SDXL: "stabilityai/stable-diffusion-xl-base-1.0/resolve/main",
        SAM3: "Comfy-Org/sam3.1/resolve/main/checkpoints",
        REFINER: "stabilityai/stable-diffusion-xl-refiner-1.0/resolve/main",
    },
    "diffusion_models": {
        KLEIN: "black-forest-labs/FLUX.2-klein-4b-fp8/resolve/main",
        Z_IMAGE: f"{_Z_IMAGE}/diffusion_models",
        QWEN_EDIT: f"{_QWEN_EDIT}/diffusion_models",
    },
    "text_encoders": {
        T5: "comfyanonymous/flux_text_encoders/resolve/main",
        QWEN_3: f"{_Z_IMAGE}/text_encoders",
        JUDGE: "Comfy-Org/Qwen3-VL/resolve/main/text_encoders",
        QWEN_VL: f"{_QWEN}/text_encoders",
    },
    "vae": {
        "flux2-vae.safetensors": "Comfy-Org/flux2-dev/resolve/main/split_files/vae",
        "ae.safetensors": f"{_Z_IMAGE}/vae",
        "qwen_image_vae.safetensors": f"{_QWEN}/vae",
    },
    "loras": {LIGHTNING: _LIGHTNING},
}
# In the form that makes the page offer a download.
DOWNLOADS = {
    name: {"name": name, "url": f"{_HUB}/{place}/{name}", "directory": directory}
    for directory, files in _PLACES.items()
    for name, place in files.items()
}

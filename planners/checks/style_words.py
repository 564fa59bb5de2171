"""Words of a prompt that say how a picture looks, and not what is in it."""

from .english import words

# A phrase that ends in one of these names nothing that could be missing.
STYLE_NOUNS = words("""
    style aesthetic quality masterpiece resolution detail detailing texture render rendering art
    artwork illustration painting drawing sketch photo photograph photography picture image imagery
    portrait shot view angle perspective composition framing frame focus depth bokeh blur
    lens camera film grain exposure aperture iso dof lighting light glow illumination shadow
    highlight reflection refraction contrast tone hue color colour palette gradient saturation
    grading atmosphere mood vibe feeling feel sense look effect finish design concept theme genre
    scene scenery setting background backdrop foreground midground distance environment video
    footage movie animation anime cartoon manga cinema motion movement pan zoom close-up closeup
    macro panorama watercolor watercolour watermark signature artifact artefact noise anatomy
    proportion realism photorealism hyperrealism editorial fashion artstation deviantart pixiv
    engine octane vray cgi hdr uhd hd raw dslr wallpaper award trending score rating source solo
    absurdres highres lowres nsfw sfw viewer beauty elegance energy emotion expression pose
    posture gesture appearance feature element accent touch hint layer layering space silence
    moment time day morning afternoon evening hour era way side edge corner area part rest
    version overall clarity sharpness brightness softness warmth ambiance ambience quality
    typography font layout format ratio scale level position surface shape form line stroke
    brushstroke pattern mix blend variety series range thing something everything nothing
    one other sound audio music voice transition sequence second minute tilt track dolly
    pov flare flash softbox spotlight sunlight daylight moonlight sunbeam ray shade filter overlay
    brushwork artistry romanticism grandeur balance presence spirit impact profile silhouette
    cg cel still shoot photographer description characteristic object change application logo
    limb mutation subtitle landscape world air wind breeze night midnight dusk dawn life pace""")
# These are dropped from a phrase, and a phrase of nothing else is dropped whole.
STYLE_ADJECTIVES = words("""
    best worst high low highest top ultra hyper super highly extremely very extra detailed
    hyperdetailed intricate realistic photorealistic hyperrealistic photographic cinematic dramatic
    epic beautiful gorgeous stunning breathtaking amazing awesome perfect professional elegant
    delicate dreamy surreal ethereal whimsical moody atmospheric vibrant vivid muted pastel
    saturated desaturated monochrome monochromatic colorful colourful sharp crisp soft smooth
    blurry blurred clean clear natural volumetric ambient dynamic minimalist minimalistic abstract
    artistic stylized stylised digital analog analogue vintage retro modern futuristic cyberpunk
    steampunk fantasy gothic cute lovely pretty charming serene peaceful calm cozy mysterious
    magical majestic subtle gentle bold rich fine warm cool unreal trending award-winning iconic
    striking captivating exquisite flawless glossy matte shallow wide full close medium extreme
    aerial isometric symmetrical centered centred conceptual cinematically ugly bad deformed
    vast lush snug quiet round tense tidy spiky fluffy pristine visible prominent
    magnificent grotesque complete incorrect horizontal vertical slow fast slightly too
    stylish lo-fi anamorphic static overexposed grainy candid studio various several many some same different single
    small large big huge tiny giant massive little long short tall young old sleek classic""")
# What people train their LoRAs on, since it means nothing.
TRIGGER_WORDS = words("ohwx sks zwx tok ukj olis")
CHINESE_STYLE = (
    "风格 镜头 光影 光线 高清 画质 质感 氛围 色调 构图 细节 摄影 分辨率 景深 特写 质量 画面".split()
)

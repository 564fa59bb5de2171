"""The words that the rules know: those for how a picture looks, and those for what is in it."""

from ...common.vocabulary import word_set

# A phrase that ends in one of these names nothing that could be missing.
STYLE_NOUNS = word_set("""
    walk style aesthetic quality masterpiece resolution detail detailing texture render rendering art
    artwork illustration painting drawing sketch photo photograph photography picture image imagery
    portrait shot view angle perspective composition framing frame focus depth bokeh blur
    lens camera film grain exposure aperture iso dof lighting light glow illumination shadow
    highlight reflection refraction contrast tone hue color colour palette gradient saturation
    grading atmosphere mood vibe feeling feel sense look effect finish design concept theme genre
    scene scenery setting background backdrop foreground midground distance environment video
    footage screencap screenshot movie animation anime cartoon manga cinema motion movement pan zoom close-up closeup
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
    limb mutation subtitle landscape world air wind breeze night midnight dusk dawn life pace
    smile gaze stare grin wink touch bit lot kind type top bottom front back middle centre center
    outside inside dark degree year inch mm cm ml poster sheet comic panel cover sunset sunrise
    demeanor demeanour build physique complexion attitude personality undertone testament selfie
    quarter size""")
# These are dropped from a phrase, and a phrase of nothing else is dropped whole.
STYLE_ADJECTIVES = word_set("""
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
# Tokens that people train their LoRAs on, because they mean nothing else.
TRIGGER_WORDS = word_set("ohwx sks zwx tok ukj olis")
CHINESE_STYLE = (
    "风格 镜头 光影 光线 高清 画质 质感 氛围 色调 构图 细节 摄影 分辨率 景深 特写 质量 画面".split()
)

PEOPLE = word_set("""person man woman girl boy child kid baby lady guy human character narrator fisherman
    knight wizard witch warrior samurai ninja pirate astronaut soldier chef doctor nurse farmer king
    queen prince princess elf dwarf angel demon vampire mermaid fairy dancer singer cowboy monk
    detective scientist viking maid ranger idol model athlete grandmother grandfather bride""")
# Body parts belong to whoever they are said of, and are not counted over a picture.
PARTS = word_set("""hair eye ear nose mouth lip tooth face head beard moustache mustache skin hand finger
    thumb arm leg foot toe shoulder hip knee neck eyebrow fur tail wing horn paw claw mane beak""")
GARMENTS = word_set("""outfit jacket coat raincoat dress gown shirt t-shirt blouse sweater hoodie suit skirt
    uniform kimono robe cloak cape apron vest scarf tie hat cap helmet crown mask glove boot shoe
    sock jean trouser pant shorts armor armour bikini necklace earring sunglass""")
# Mass nouns, which have no plural.
STUFF = word_set("""water grass snow sand rain fog smoke fire confetti soup coffee tea wine beer milk juice
    bread cheese rice pasta spaghetti sushi salad fruit food broccoli chocolate ice cream lava moss
    hay furniture traffic cattle popcorn honey""")
# A word with no article or number may be a name, a brand or a verb, unless it is one of these.
THINGS = (
    PEOPLE
    | GARMENTS
    | STUFF
    | word_set("""cat kitten dog puppy horse pony cow bull sheep goat pig
    chicken hen rooster duck goose swan bird owl eagle crow raven parrot penguin flamingo pigeon
    peacock rabbit bunny mouse rat squirrel fox wolf bear panda deer lion tiger leopard elephant
    giraffe zebra monkey gorilla kangaroo koala camel raccoon otter hedgehog frog turtle tortoise
    snake lizard crocodile dinosaur dragon unicorn phoenix monster alien robot cyborg mecha ghost
    skeleton skull zombie goblin fish goldfish koi shark whale dolphin octopus jellyfish crab
    butterfly bee spider snail tree flower rose tulip sunflower daisy lily lotus cactus mushroom leaf blossom petal branch
    plant bush palm bamboo apple banana lemon lime pear peach cherry strawberry grape kiwi melon
    watermelon pineapple tomato carrot pumpkin potato onion egg cake cupcake cookie donut doughnut
    croissant pie pizza burger hamburger sandwich taco ramen steak cup mug bottle bowl plate teapot
    kettle jar vase fork knife spoon basket box bag backpack suitcase umbrella book candle lantern
    lamp chandelier clock mirror key coin ring balloon ball kite toy doll gift flag sign map guitar
    piano violin drum trumpet saxophone microphone phone iphone smartphone laptop computer keyboard
    monitor television tv sword shield spear axe gun rifle wand staff table desk chair sofa couch
    bed bench shelf window door stair staircase fireplace fence wall roof toilet sink oven fridge
    refrigerator rug pillow curtain car truck bus taxi van train tram bicycle bike motorcycle
    scooter skateboard surfboard boat ship yacht airplane plane helicopter rocket spaceship
    submarine tractor wagon house cabin cottage castle palace temple church tower lighthouse
    windmill barn bridge building skyscraper tent fountain statue torii shrine pyramid stage
    mountain volcano hill cliff cave rock river waterfall lake pond sea ocean beach island desert
    forest jungle field meadow garden park street road city village harbour harbor kitchen bedroom
    bathroom library cafe restaurant bakery ballroom cloud moon sun star planet rainbow snowman
    circle square triangle cube sphere dot""")
)
# "A flock of goats" is goats.
GROUPS = word_set(
    "group couple pair flock herd row bunch pile stack crowd set swarm school pack line number sea"
)
# With one of these, the subject is shown several times, so nothing can be counted or placed.
SEVERAL_VIEWS = word_set("sheet panel panels views turnaround collage storyboard triptych diptych")
# Function words of other languages that are written in the Latin alphabet.
FOREIGN = word_set("""el la los las un una unos unas del con sobre y sin le les des une du et avec sur dans
    der das im ein eine einem einer und mit auf il gli di che nel um uma com em na het een en de""")
# Parts and marks that a picture can do without.
BANNABLE = word_set("text watermark signature logo beard moustache mustache glass collar leash")
# A style phrase with one of these says how all of the picture is made, and nothing of its subject.
MEDIA = word_set("""photo photograph photography photorealistic realistic illustration painting drawing
    sketch render art artwork style anime cartoon manga comic watercolor watercolour oil ink pencil
    vector lineart pixel isometric cinematic film lighting monochrome greyscale grayscale sepia
    masterpiece quality macro bokeh background""")
PLACES = word_set("""indoors outdoors kitchen room bedroom classroom office studio street city town village
    road alley park garden forest woods jungle field meadow farm beach desert mountain lake river sea
    ocean sky snow grass night sunset sunrise dusk dawn""")
